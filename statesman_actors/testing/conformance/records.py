"""The primitives on records."""

from functools import partial

from ..._model.flags import EXPIRED, FIRED, FIRST, OWN_LIFETIME, VOID
from ..._model.records import CLEARED, DELETED, FAULTED
from ..._model.times import FOREVER
from ...providers import PAGE_BYTES, Extent, Provider, Reader, Stamp, Tip, Writer, extent, tombstone
from ...providers.protocol import Field
from .harness import (
    END,
    EPOCH,
    ODD_NAMES,
    OTHER_PATH,
    OTHER_ROOT,
    PREFIXES,
    A,
    B,
    C,
    Log,
    case,
    everything,
    in_order,
    opened,
    store,
    write,
)


class RecordCases:
    @case
    async def test_new_storage_is_empty(self, provider: Provider) -> None:
        def check(tx: Reader) -> None:
            assert everything(tx) == [Tip(), [], [], [], [], [], []]
            assert tx.heads([]) == tx.records([]) == []
            assert tx.stamp(0) is None
            assert tx.touched(0, END, "root") == []
            assert tx.locate("position", [(A, END)]) == {A: 0}

        async with opened(provider):
            await provider.read(check)

    @case
    async def test_the_tip_comes_back_whole(self, provider: Provider) -> None:
        tip = Tip(7, EPOCH, 2**46, 5, 3, 2**46 - 1)
        async with opened(provider):
            assert provider.peek() in (None, Tip())
            await write(provider, lambda tx: tx.set_tip(tip))
            assert provider.peek() in (None, tip)
            assert await provider.read(lambda tx: tx.tip()) == tip

    @case
    async def test_every_field_of_a_record_comes_back(self, provider: Provider) -> None:
        log = Log()
        for value in ('{"b": 1,  "a":1.10}', '"\\u0000 \U0001f980 \' %s ?"', "null", "1e400", "07"):
            log.add(A, value)
        log.add(A, '"' + "\xe9" * 50_000 + '"', version=3, fresh_until=FOREVER, due=-1, rest=1)
        log.add(B, None, operation=CLEARED, metadata='{"by":"\\u0000"}', offset=2**40)
        log.add(B, operation=FAULTED, error='{"type":"E"}', flags=VOID | OWN_LIFETIME | FIRED)
        log.add(B, flags=2**40)
        log.add(("root", "single", ""), skew=2**40, fired='{"a":[5,true]}', value_at=EPOCH)

        def check(tx: Reader) -> None:
            assert tx.log(0, END, 100) == log.records
            wanted = [(record.address, record.revision) for record in log.records]
            assert in_order(tx.records([*wanted, (A, 99), (A, 0), (C, 1)])) == log.records
            assert in_order(tx.heads([(a, 0) for a in log.heads])) == list(log.heads.values())

        async with opened(provider, log):
            await provider.read(check)

    @case
    async def test_heads_reports_just_the_revisions_that_differ(self, provider: Provider) -> None:
        log = Log([A, B, A, OTHER_PATH, OTHER_ROOT])

        def check(tx: Reader) -> None:
            assert tx.heads([(A, 2), (B, 1), (C, 0)]) == []
            for revision in (0, 1, 3):
                assert tx.heads([(A, revision), (B, 1), (C, 0)]) == log.at(3)

        async with opened(provider, log):
            await provider.read(check)
            await write(provider, check)

    @case
    async def test_a_batch_may_hold_thousands_of_partitions(self, provider: Provider) -> None:
        log = Log(("root", "state", str(number)) for number in range(5000))
        async with opened(provider, log):
            heads = await provider.read(lambda tx: tx.heads([(a, 0) for a in log.heads]))
        assert in_order(heads) == log.records

    @case
    async def test_the_log_is_read_by_range_root_and_path(self, provider: Provider) -> None:
        log = Log([A, OTHER_PATH, OTHER_ROOT, B, A, OTHER_PATH])

        def check(tx: Reader) -> None:
            assert tx.log(1, 4, 100) == log.at(2, 3, 4)
            assert tx.log(1, END, 2) == log.at(2, 3)
            assert tx.log(0, END, 3, "root") == log.at(1, 2, 4)
            assert tx.log(1, END, 2, "root", {"state"}) == log.at(4, 5)
            assert tx.log(3, END, 100, "root", ["state", "state/2"]) == log.at(4, 5, 6)
            assert tx.log(0, END, 100, "root", []) == tx.log(0, END, 0) == []
            assert tx.log(3, 3, 100) == tx.log(6, END, 100) == []

        async with opened(provider, log):
            await provider.read(check)

    @case
    async def test_a_page_of_the_log_ends_at_its_bytes(self, provider: Provider) -> None:
        log = Log()
        for size in (2, PAGE_BYTES - 3, 1, 1):
            log.add(A, "1" * size)
        async with opened(provider, log):
            page = await provider.read(lambda tx: tx.log(0, END, 100))
        assert [len(record.value or "") for record in page] == [2, PAGE_BYTES - 3, 1]

    @case
    async def test_partitions_sort_by_code_point(self, provider: Provider) -> None:
        log = Log([A, *(("root", "state", name) for name in ODD_NAMES), OTHER_PATH, OTHER_ROOT])

        def check(tx: Reader) -> None:
            page = partial(tx.partitions, "root", "state")
            heads = sorted(extent(log.heads["root", "state", name]) for name in ODD_NAMES)
            for prefix in PREFIXES:
                matching = [head for head in heads if head.address[2].startswith(prefix)]
                assert page(prefix, None, 100) == page(prefix, "", 100) == matching
            for index, head in enumerate(heads, 1):
                assert page("", head.address[2], 2) == heads[index : index + 2]
            assert page("a", "b", 100) == []

        async with opened(provider, log):
            await provider.read(check)

    @case
    async def test_stamp_and_touched_describe_the_log(self, provider: Provider) -> None:
        log = Log([A, A, OTHER_ROOT, A])
        log.add(B, rest=1, skew=7)
        log.add(A)

        def check(tx: Reader) -> None:
            assert tx.stamp(4) == Stamp(5, 6, EPOCH + 5, 2**46 + 5, skew=7)
            assert tx.stamp(6) is None
            assert tx.touched(0, 3, "root") == [(Extent(A, 4, 6, 2), 2)]
            both = [(Extent(A, 4, 6, 2), 3), (Extent(B, 1, 0, 2), 1)]
            assert sorted(tx.touched(1, 5, "root")) == both
            assert tx.touched(2, 3, "root") == []

        async with opened(provider, log):
            await provider.read(check)

    @case
    async def test_locate_finds_the_last_revision_within_a_limit(self, provider: Provider) -> None:
        log = Log()
        for turn in range(7):
            log.add(A, None if turn % 3 else "10", rest=1, time=EPOCH + turn // 2)
            log.add(B, time=EPOCH + turn // 2)
        own = [record for record in log.records if record.address == A]
        fields: tuple[Field, ...] = "position", "commit_end", "time", "offset"

        def check(trimmed: int, tx: Reader) -> None:
            for field in fields:
                values = [getattr(record, field) for record in own]
                for limit in range(values[0] - 1, values[-1] + 2):
                    revision = max(trimmed, sum(value <= limit for value in values))
                    found = tx.locate(field, [(A, limit), (B, END), (C, limit)])
                    assert found == {A: revision, B: 7, C: 0}, (field, limit)

        async with opened(provider, log):
            await provider.read(partial(check, 0))
            await write(provider, lambda tx: tx.trim([(A, 4)]))
            await provider.read(partial(check, 3))

    @case
    async def test_deadlines_are_those_of_heads_that_have_not_fired(
        self, provider: Provider
    ) -> None:
        log = Log()
        deadlines = ("moved", 1), ("dropped", 2), ("fired", 3), ("a", 20), ("B", 20), ("c", 100)
        for name, due in deadlines:
            log.add(("root", "state", name), due=due)
        log.add(OTHER_PATH, due=5)
        log.add(OTHER_ROOT, due=5)
        pending = [(20, "B"), (20, "a"), (30, "moved"), (100, "c")]

        def check(tx: Reader) -> None:
            assert tx.due("root", "state", (0, ""), 100) == pending
            for index, after in enumerate(pending, 1):
                assert tx.due("root", "state", after, 2) == pending[index : index + 2]

        async with opened(provider, log):
            later = [
                log.add(("root", "state", "moved"), due=30),
                log.add(("root", "state", "dropped")),
                log.add(("root", "state", "fired"), due=3, flags=FIRED),
            ]
            await write(provider, lambda tx: store(tx, later))
            await provider.read(check)

    @case
    async def test_trim_deletes_just_the_older_revisions(self, provider: Provider) -> None:
        log = Log([A, B, A, B, A, OTHER_PATH, OTHER_PATH, B])

        def trim(tx: Writer) -> None:
            assert tx.trim([]) == tx.trim([(A, 1), (C, 1)]) == 0
            assert tx.trim([(A, 3), (B, 2)]) == 3
            assert tx.trim([(A, 3), (B, 1)]) == 0

        def check(tx: Reader) -> None:
            assert tx.log(0, END, 100) == log.at(4, 5, 6, 7, 8)
            assert tx.records([(A, 1), (A, 2), (A, 3), (B, 1)]) == log.at(5)
            assert tx.heads([(A, 0)]) == log.at(5)
            assert tx.stamp(0) == Stamp(4, 4, EPOCH + 4, 2**46 + 4)
            assert tx.touched(0, 3, "root") == []

        async with opened(provider, log):
            await write(provider, trim)
            await provider.read(check)

    @case
    async def test_blank_leaves_tombstones_of_one_partition(self, provider: Provider) -> None:
        log = Log()
        for address in (A, B, OTHER_PATH, A):
            log.add(address, error="{}", metadata="{}", due=5, fresh_until=6, flags=VOID, version=2)
        log.add(A, skew=7, fired="{}", value_at=7, flags=FIRST)
        log.add(A, None, operation=DELETED, flags=EXPIRED)
        left = [tombstone(record) if record.address == A else record for record in log.records]

        def check(tx: Reader) -> None:
            assert tx.log(0, END, 100) == left
            assert tx.records([(A, 1)]) == left[:1]
            assert tx.heads([(A, 0)]) == left[5:]
            assert tx.due("root", "state", (0, ""), 100) == [(5, "b")]
            assert tx.partitions("root", "state", "a", None, 100) == [extent(left[5])]

        async with opened(provider, log):
            await write(provider, lambda tx: tx.blank(A))
            await write(provider, lambda tx: tx.blank(C))
            await provider.read(check)
