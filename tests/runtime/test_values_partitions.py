"""Which strings name a partition, and that different strings never name the same one."""

import enum

import pytest

import statesman_actors as sa
from tests.runtime.sources import opened

NAMED = sa.State("named", int, partitioned=True)
SINGLE = sa.State("single", int)


class Region(enum.StrEnum):
    NORTH = "north"


async def test_partitions_that_look_alike_stay_apart(storage):
    names = ["ada", "Ada", " ada", "ada ", "ada\n", " ", "\u00e9", "e\u0301", "1", "01", "1.0"]
    names += ["%", "_", "a/b", "a\\b", "'", '"', "null", "😀", "x" * 1024, "é" * 512, "\uffff"]
    async with sa.open_root("app", [NAMED], storage.provider()) as root:
        for number, name in enumerate(names):
            await root.handle(NAMED, name).set(number, expected_revision=0)
    async with sa.open_root("app", [NAMED], storage.provider()) as root:
        snapshots = [await root.handle(NAMED, name).get() for name in names]
    assert [(s.value, s.partition) for s in snapshots] == list(enumerate(names))


@pytest.mark.parametrize(
    ("partition", "error", "message"),
    [
        (None, ValueError, "name a partition"),
        ("", ValueError, "1 to 1,024 bytes"),
        ("x" * 1025, ValueError, "1 to 1,024 bytes"),
        ("é" * 513, ValueError, "1 to 1,024 bytes"),
        ("a\0b", ValueError, "NUL"),
        ("\ud800", ValueError, "surrogate"),
        (7, TypeError, "must be a str"),
        (b"ada", TypeError, "must be a str"),
        (["ada"], TypeError, "must be a str"),
    ],
    ids=["none", "empty", "long", "long in bytes", "NUL", "surrogate", "int", "bytes", "list"],
)
async def test_a_bad_partition_is_refused(partition, error, message):
    async with sa.open_root("app", [NAMED], sa.MemoryProvider()) as root:
        with pytest.raises(error, match=message):
            root.handle(NAMED, partition)


@pytest.mark.parametrize("partition", ["ada", ""])
async def test_a_state_without_partitions_refuses_one(partition):
    async with opened(SINGLE, sa.MemoryProvider()) as (root, handle):
        assert (await handle.set(1)).partition is None
        with pytest.raises(ValueError, match="single has no partitions"):
            root.handle(SINGLE, partition)


async def test_a_string_enum_names_the_partition_of_its_value(provider):
    async with opened(NAMED, provider, Region.NORTH) as (root, handle):
        assert type((await handle.set(1)).partition) is str
        assert root.handle(NAMED, "north").cached.value == 1
