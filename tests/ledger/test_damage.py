"""A damaged row is an error that says so, and never a partition that was never written."""

import pytest
import trio

import statesman_actors as sa
from statesman_actors._cli import main
from tests.ledger.tables import query
from tests.living.domain import background
from tests.living.machines import until
from tests.storages import SharedStorage

SECRET = "hunter2"
DAMAGED = "ledger is damaged.*statesman-actors verify"

text = sa.State("text", str, partitioned=True, initial="")


def opened(storage):
    return sa.open_root("r", [text], storage.provider())


async def fill(storage, length=1):
    async with opened(storage) as root:
        for partition in "sound", "damaged":
            await root.handle(text, partition).set(SECRET * length)


async def test_a_head_without_its_record_is_neither_read_nor_written_over(shared):
    await fill(shared)
    query(shared, "DELETE FROM statesman_records WHERE id = 2")
    async with opened(shared) as root:
        handle = root.handle(text, "damaged")
        with pytest.raises(sa.ProviderError, match=DAMAGED):
            await handle.get()
        with pytest.raises(sa.ProviderError, match=DAMAGED):
            await handle.update(lambda value: value + "!")
        assert (await root.handle(text, "sound").get()).value == SECRET
        assert (await root.handle(text, "new").get()).status is sa.Status.ABSENT
    found = await sa.verify(shared.provider())
    assert "r:text['damaged']: its head, revision 1, is missing" in found.problems


@pytest.mark.parametrize("call", ["get", "set", "transact"])
@pytest.mark.parametrize("active", [False, True], ids=["cold", "active"])
async def test_a_damaged_head_is_a_problem_until_it_is_repaired(shared, mock_clock, call, active):
    async with opened(shared) as root:
        handle, began = root.handle(text, "damaged"), root.now()
        if active:  # a write then meets the damage only in its commit
            await handle.get()
        await fill(shared)
        query(shared, "CREATE TABLE saved AS SELECT * FROM statesman_records WHERE id = 2")
        query(shared, "DELETE FROM statesman_records WHERE id = 2")
        calls = {
            "get": handle.get,
            "set": lambda: handle.set("new"),
            "transact": lambda: root.transact([handle], lambda tx: tx.set(handle, "new")),
        }
        for _ in range(2):
            with pytest.raises(sa.ProviderError, match=DAMAGED):
                await calls[call]()
            mock_clock.jump(10)
            await root.handle(text, "sound").set("other work goes on")
            health = await root.health()
            assert (health.ok, health.storage_ok) == (False, True)
            assert [(p.kind, p.subject, p.since) for p in health.problems] == [
                ("damaged", "r:text['damaged']", began)
            ]
            assert "statesman-actors verify" in health.problems[0].error
        query(shared, "INSERT INTO statesman_records SELECT * FROM saved")
        assert (await root.health()).ok
        assert (await handle.get()).value == SECRET


async def test_a_damaged_record_that_holds_up_a_consumer_is_a_problem(tmp_path, autojump_clock):
    await fill(storage := SharedStorage(tmp_path / "ledger.db"))
    await fill(storage)
    query(storage, "UPDATE statesman_records SET skew = 1.5 WHERE id = 2")
    seen = []
    async with opened(storage) as root, background() as nursery:
        await nursery.start(root.consume, "mail", seen.append)
        while not root.statistics().storage_errors:
            await trio.sleep(0.02)
        first = await root.health()
        assert (first.ok, first.storage_ok) == (False, True)
        assert [(p.kind, p.subject) for p in first.problems] == [("damaged", "r")]
        await trio.sleep(3)
        assert (await root.health()).problems == first.problems
        query(storage, "UPDATE statesman_records SET skew = 0 WHERE id = 2")
        assert (await root.health()).ok
        await until(lambda: len(seen) == 4)


@pytest.mark.parametrize(
    ("change", "length"),
    [
        ("committed_at = 'soon'", 1),
        ("skew = 1.5", 1),
        ("flags = x'00'", 1),
        ("value = CAST(value AS blob)", 1),
        ("value = CAST(value AS blob)", 10_000),
        ("value = value || CAST(x'ff' AS text)", 1),
        ("value = value || CAST(x'ff' AS text)", 10_000),
    ],
)
async def test_a_record_that_does_not_decode(tmp_path, capsys, change, length):
    await fill(storage := SharedStorage(tmp_path / "ledger.db"), length)
    query(storage, f"UPDATE statesman_records SET {change} WHERE id = 2")
    async with opened(storage) as root:
        handle = root.handle(text, "damaged")
        for call in handle.get, handle.history, lambda: handle.update(str.upper):
            with pytest.raises(sa.ProviderError, match=DAMAGED) as raised:
                await call()
            assert SECRET not in str(raised.getrepr(style="native"))
    found = await sa.verify(storage.provider())
    assert "the first record after position 1 cannot be read" in found.problems
    assert SECRET not in repr(found)
    assert await trio.to_thread.run_sync(main, ["get", storage.location, "text", "damaged"]) == 1
    assert "ledger is damaged" in capsys.readouterr().err


@pytest.mark.parametrize(
    "change",
    [
        "statesman_namespaces SET position = 'far'",
        "statesman_cells SET expires = 'soon'",
        "statesman_cells SET value = CAST(x'ff' AS text)",
    ],
)
async def test_a_tip_or_a_cell_that_does_not_decode(tmp_path, change):
    await fill(storage := SharedStorage(tmp_path / "ledger.db"))
    query(storage, f"UPDATE {change}")
    with pytest.raises(sa.ProviderError, match=DAMAGED):
        await opened(storage).__aenter__()
    assert "a stored row cannot be read" in (await sa.verify(storage.provider())).problems[-1]
