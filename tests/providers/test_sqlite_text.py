"""Users' text stays text on its way through SQL, whatever it holds and however long it is."""

import pytest
import trio

import statesman_actors as sa

text = sa.State("text", str, partitioned=True)

PRINTABLE = [
    "'; DROP TABLE statesman_heads; --",
    '"]], ["x',
    "%_\\?:a$1%s{address}",
    "\\u0000",
    "null",
    "007",
    "1e3",
    '{"a": 1}',
    " padded ",
    "\u00e9",
    "e\u0301",
    "😀",
]
ODD = [*PRINTABLE, "7", "NULL", "a\tb\r\n", "\x01\x7f", "\ufeffx", "\u2028\u202e", "\uffff"]
ODD += ["\U0010ffff" * 256, "x" * 1024]


async def test_partitions_values_and_metadata_come_back_as_they_were(storage):
    async with (
        sa.open_root("app", [text], storage.provider()) as root,
        trio.open_nursery() as nursery,
    ):
        for odd in ODD:
            nursery.start_soon(write, root.handle(text, odd), f"{odd}\0{odd}")
    async with sa.open_root("app", [text], storage.provider()) as root:
        assert await root.partitions(text) == sorted(ODD)
        for odd in ODD:
            found, content = await root.handle(text, odd).get(), f"{odd}\0{odd}"
            assert (found.partition, found.revision, found.value) == (odd, 1, content)
            assert found.metadata == {content: content}
            matching = sorted(other for other in ODD if other.startswith(odd[0]))
            assert await root.partitions(text, odd[0]) == matching


async def write(handle, content):
    await handle.set(content, metadata={content: content})


@pytest.mark.parametrize("name", PRINTABLE[:4] + PRINTABLE[-3:])
async def test_any_printable_name_serves_for_a_root_and_a_namespace(shared, name):
    for revision in (1, 2):
        for root_name, namespace in [(name, name), (name, "default"), ("app", name)]:
            async with sa.open_root(
                root_name, [text], shared.provider(namespace=namespace)
            ) as root:
                assert (await root.handle(text, "a").set(name)).revision == revision


async def test_values_of_every_size_up_to_the_limit_come_back(storage):
    limit = 16 * 2**20 - 2  # less the quotes
    values = {str(size): "x" * size for size in (0, 16_381, 16_382, 16_383, limit)}
    values["escapes"] = '"\\\0é😀' * 50_000
    async with sa.open_root("app", [text], storage.provider()) as root:
        async with trio.open_nursery() as nursery:
            for partition, value in values.items():
                nursery.start_soon(root.handle(text, partition).set, value)
        with pytest.raises(sa.InvalidValueError, match="16 MiB"):
            await root.handle(text, "0").set("x" * (limit + 1))
    async with sa.open_root("app", [text], storage.provider()) as root:
        found = await root.get_many(text, values)
    assert [name for name, value in values.items() if found[name].value != value] == []


async def test_more_partitions_than_fit_one_statement_are_written_and_read_at_once(storage):
    names = [f"p{number}" for number in range(4200)]
    async with sa.open_root("app", [text], storage.provider()) as root:
        handles = [root.handle(text, name) for name in names]
        await root.transact(handles, lambda tx: [tx.set(h, h.partition) for h in handles])
    async with sa.open_root("app", [text], storage.provider()) as root:
        assert [s.value for s in (await root.get_many(text, names)).values()] == names
