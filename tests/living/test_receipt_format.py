"""What a receipt stores does not depend on how the runtime names or orders things."""

from msgspec.structs import replace

from statesman_actors._ledger import receipts
from statesman_actors._model import writes
from statesman_actors._model.records import Record
from tests.living.domain import Add, account, opened


async def test_receipts_replay_after_the_runtimes_functions_are_renamed(storage, monkeypatch):
    for replayed in (False, True):
        async with opened(storage.provider(), account) as root:
            a = root.handle(account, "a")
            done = [
                await a.set(1, idempotency_key="set"),
                await a.update(abs, idempotency_key="update"),
                await a.dispatch(Add(1), idempotency_key="dispatch"),
                await a.invalidate(idempotency_key="invalidate"),
                await a.clear(idempotency_key="clear"),
            ]
        assert [snapshot.replayed for snapshot in done] == [replayed] * 5
        for step in (writes.set_, writes.update, writes.dispatch, writes.invalidate, writes.clear):
            monkeypatch.setattr(step, "__name__", "renamed")


def test_a_receipt_keeps_every_field_of_its_record_but_the_value():
    texts = {"address": ("r", "p", "a"), "value": "1", "error": "{}", "metadata": "[]"}
    texts |= {"fired": "{ }"}
    record = Record(**{name: n for n, name in enumerate(Record.__struct_fields__)} | texts)
    receipt = receipts.Receipt("key", 9, "print", record, record, 5)
    bare = replace(record, value=None)
    assert receipts.from_cell(receipts.to_cell(receipt)) == replace(
        receipt, after=bare, before=bare
    )
