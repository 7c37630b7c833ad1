"""Whatever has happened to a state, `find` gives what filtering a `scan` gives."""

import contextlib
import io
import random
from functools import partial

import pytest

import statesman_actors as sa
from statesman_actors._admin import indexes, stored
from statesman_actors._ledger import entries, search
from statesman_actors._runtime import finding
from statesman_actors._runtime.upkeep import catch_up
from statesman_actors.testing import settle
from tests.finding.devices import (
    INDEXES,
    NAMES,
    all_pages,
    devices,
    expected,
    random_device,
    random_query,
)
from tests.living.domain import note, opened
from tests.storages import MemoryStorage, SharedStorage

WEIGHTS = {"set": 16, "invalidate": 1, "revert": 1, "other": 1, "settle": 2, "wait": 2, "prune": 1}
WEIGHTS |= {"clear": 1, "erase": 1, "delete": 2, "delete_many": 0.3}


class History:
    def __init__(self, seed, storage, clock):
        self.rng, self.storage, self.clock = random.Random(seed), storage, clock
        self.version, self.positions, self.matches = 1, [], 0

    async def deploy(self):
        """Two roots run side by side. The second has some of the indexes, or none."""
        rng = self.rng
        self.version += rng.random() < 0.4
        some = rng.sample(INDEXES, rng.choice([0, 0, 3]))
        full, partial_ = (devices(each, self.version, expire_after=600) for each in (INDEXES, some))
        async with opened(self.storage.twin(), partial_, note) as other:
            for _ in range(rng.randrange(15)):
                await self.step(other, partial_)
            async with opened(self.storage.twin(), full, note) as root:
                for _ in range(14):
                    for _ in range(rng.randrange(5)):
                        await self.step(*rng.choice([(root, full), (other, partial_)]))
                    await self.compare(root, full, INDEXES)
                    if some:
                        await self.compare(other, partial_, some)
        verification = await sa.verify(self.storage.twin())
        assert verification.problems == ()

    async def step(self, root, state):
        rng = self.rng
        handle = root.handle(state, rng.choice(NAMES))
        match rng.choices(list(WEIGHTS), WEIGHTS.values())[0]:
            case "set":
                self.positions.append((await handle.set(random_device(rng))).position)
            case "revert" if self.positions:
                with contextlib.suppress(sa.HistoryNotRetainedError):  # after a removal
                    await root.revert(state, to=rng.choice(self.positions[-6:]))
            case "wait":
                self.clock.jump(rng.choice([0.3, 100, 200]))
            case "prune":
                await root.prune()
            case "delete_many":
                await root.delete(state, partition_prefix="d1")
            case "other":
                await root.handle(note, "n").set("another state's record")
            case "settle":
                await settle(root)
            case "clear" | "erase" | "delete" | "invalidate" as method:
                await getattr(handle, method)()

    async def compare(self, root, state, declared):
        rng = self.rng
        scanned = {s.partition: s for s in await all_pages(partial(root.scan, state), 9)}
        assert list(scanned) == await root.partitions(state)
        values = {name: s.value for name, s in scanned.items() if s.has_value}
        for _ in range(2):
            where, index = random_query(rng, declared)
            wanted = expected(values, where, index)
            found = await all_pages(partial(root.find, state, where), rng.choice([2, 5, 1000]))
            assert found == [scanned[name] for name in wanted], where
            assert await root.count(state, where) == len(wanted), where
            self.matches += len(wanted)
        if self.version == 1:
            assert await without_the_application(root, where) == wanted, where


async def without_the_application(root, where):
    now = root._supervisor.now()

    def read(tx):
        state, names, after = stored.states(tx)[0], [], None
        while True:
            heads, after, unsure = indexes.find(tx, state, where, after, 4, now)
            names += [head.address[2] for head in heads]
            assert unsure == 0
            if after is None:
                return names

    return await root._supervisor.storage.read(read)


def fresh(storage, request, tmp_path):
    if storage.kind == "postgres":
        schema = request.getfixturevalue("postgres_schemas").fresh()
        request.addfinalizer(lambda: schema.__exit__(None, None, None))
        return SharedStorage(schema.__enter__())
    return MemoryStorage() if storage.kind == "memory" else SharedStorage(tmp_path / "restored.db")


@pytest.mark.parametrize(
    ("storage", "seed"),
    [("memory", 0), ("memory", 1), ("sqlite", 0), ("sqlite", 1), ("postgres", 1)],
    indirect=["storage"],
)
async def test_find_equals_a_scan(storage, seed, request, tmp_path, monkeypatch, mock_clock):
    if seed % 2:  # so that a short history fills many pages
        for module, name, value in [
            (entries, "PAGE", 3),
            (search, "PAGE", 2),
            (search, "_LONGEST_SPAN", 5),
            (finding, "_LONG_TAIL", 20),
            (finding, "_PAGE", 4),
            (catch_up, "_MOST_CELLS", 9),
        ]:
            monkeypatch.setattr(module, name, value)
    mock_clock.rate = 1  # a writer that finds the lock taken has to be able to wait
    history = History(f"{storage.kind} {seed}", storage, mock_clock)
    await history.deploy()
    await history.deploy()
    await sa.export(storage.twin(), copy := io.BytesIO())
    history.storage = fresh(storage, request, tmp_path)
    await sa.restore(history.storage.twin(), io.BytesIO(copy.getvalue()))
    await history.deploy()
    assert history.matches > 50
