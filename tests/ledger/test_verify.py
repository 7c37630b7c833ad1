"""verify passes what the runtime writes, and names damage done behind its back."""

import contextlib
import sqlite3
import tracemalloc

import psycopg
import pytest

import statesman_actors as sa
from statesman_actors._admin import latest, survey
from tests.ledger import shop
from tests.ledger.shop import SECRET, open_shop, stock


def execute(shared, sql):
    if shared.kind == "postgres":
        with psycopg.connect(shared.location) as connection:
            connection.execute(sql)
    else:
        with contextlib.closing(sqlite3.connect(shared.location)) as connection, connection:
            connection.execute(sql)


def record(position, change):
    return f"UPDATE statesman_records SET {change} WHERE id % {2**44} = {position}"


def without(position):
    return f"DELETE FROM statesman_records WHERE id % {2**44} = {position}"


def cell(kind, value):
    return f"UPDATE statesman_cells SET value = '{value}' WHERE key LIKE '{kind}%'"


@pytest.mark.parametrize("in_memory", [1, latest.IN_MEMORY])
async def test_a_ledger_that_used_every_feature_is_sound(provider, in_memory, monkeypatch):
    monkeypatch.setattr(latest, "IN_MEMORY", in_memory)
    monkeypatch.setattr(survey, "PAGE", 2)
    await stock(provider)
    async with open_shop(provider) as root:
        await root.revert(shop.cart, to=2)
        await root.invalidate(shop.price)
        await root.invalidate(shop.token)
        await root.handle(shop.cart, "gone").set(shop.Cart())
        found = await sa.verify(provider)
    assert (found.ok, found.problems, found.partitions) == (True, (), 11)


DAMAGE = {
    without(2): "shop:shop/cart['ada'] revision 3 at position 3: it follows revision 1",
    without(1): "revision 2 at position 2: the earlier revisions are missing",
    without(4): "shop:shop/cart['bob']: its head, revision 1, is missing",
    without(19): "the log ends at position 18, but the tip is at 19",
    record(2, "size = 1"): "position 2: its value does not have the recorded size",
    record(2, "earlier_bytes = 0"): "position 2: its count of earlier bytes is wrong",
    record(2, "committed_at = 5"): "position 2: its commit time is earlier",
    record(2, "operation = 99"): "99 is no operation",
    record(2, "metadata = '[]'"): "its metadata is not well-formed",
    record(4, "commit_id = 1"): "position 4: it lies inside the commit of position 3",
    record(6, "value = '1', size = 1"): "it is erased, but has content",
    record(14, f"value = '{SECRET}'"): "shop/token['api'] revision 2 at position 14: its value is",
    record(19, "rest = 1"): "the last commit is cut off",
    "UPDATE statesman_heads SET revision = 2 WHERE partition = 'ada'": "its head is revision 2",
    "UPDATE statesman_heads SET due = NULL": "shop/hold['seat']: the timer index disagrees",
    "UPDATE statesman_heads SET due = 1 WHERE partition = 'bob'": "['bob']: the timer index",
    "UPDATE statesman_heads SET namespace = 7 WHERE partition = 'bob'": "position 4: the record",
    "DELETE FROM statesman_heads WHERE partition = 'bob'": "the record belongs to no partition",
    "UPDATE statesman_namespaces SET claimed = 1": "no token was handed out",
    "DELETE FROM statesman_cells WHERE key LIKE 'pruned%'": "positions 16 to 17 are missing",
    cell("consumer", "[99, []]"): "its position 99 is outside the log",
    cell("receipt", "[]"): "its content has the wrong form",
    cell(
        "receipt", f'["", [["a", "b", ""], 0], [["a", "b", ""], {2**63}], 0, false]'
    ): "wrong form",
    cell("retention", '{"revisions": 0}'): "cell 'retention': its content has the wrong form",
}


@pytest.mark.parametrize(("sql", "named"), DAMAGE.items(), ids=list(DAMAGE.values()))
async def test_damage_is_named(shared, sql, named):
    await stock(shared.provider())
    execute(shared, sql)
    found = await sa.verify(shared.provider(read_only=True))
    assert not found.ok
    assert named in "\n".join(found.problems)
    assert SECRET not in repr(found)


async def test_a_damaged_page_of_a_sqlite_index_is_reported(tmp_path):
    path = tmp_path / "ledger.db"
    await stock(sa.SQLiteProvider(path))
    with contextlib.closing(sqlite3.connect(path)) as connection:
        index = "SELECT rootpage FROM sqlite_master WHERE name = 'statesman_cells_expires'"
        (page,), (size,) = (connection.execute(q).fetchone() for q in (index, "PRAGMA page_size"))
    with path.open("r+b") as file:
        file.seek((page - 1) * size + 3)
        file.write(bytes(2))  # the number of entries
    found = await sa.verify(sa.SQLiteProvider(path, read_only=True))
    assert found.problems[0].startswith("SQLite reports: ")


async def test_memory_does_not_grow_with_the_partitions(tmp_path, monkeypatch):
    monkeypatch.setattr(latest, "IN_MEMORY", 500)
    provider, peaks = sa.SQLiteProvider(tmp_path / "ledger.db"), []
    for names in range(5000), range(5000, 20_000):
        async with open_shop(provider, max_active=20_000) as root:
            handles = [root.handle(shop.price, str(name)) for name in names]
            await root.transact(handles, lambda tx, all=handles: [tx.set(h, 1.0) for h in all])
        tracemalloc.start()
        try:
            found = await sa.verify(provider)
            peaks.append(tracemalloc.get_traced_memory()[1])
        finally:
            tracemalloc.stop()
        assert (found.partitions, found.problems) == (names.stop, ())
    assert peaks[1] < 1.3 * peaks[0]
