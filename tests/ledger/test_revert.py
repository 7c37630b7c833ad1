"""As-of and revert, against a plain model."""

import random

import pytest

import statesman_actors as sa

COUNT = sa.State("count", int, partitioned=True)
NAMES = "abc"


class Model:
    """Each partition's records, as (end of their commit, value), and how many were pruned."""

    def __init__(self):
        self.end, self.records = 0, {name: [] for name in NAMES}
        self.pruned = dict.fromkeys(NAMES, 0)

    def commit(self, values):
        self.end += len(values)
        for name, value in values.items():
            self.records[name].append((self.end, value))

    def revision(self, name, position):
        return sum(end <= position for end, _ in self.records[name])

    def value(self, name, position):
        return [None, *(value for _, value in self.records[name])][self.revision(name, position)]

    def floor(self, retention):
        return max(0, self.end - (retention.positions or self.end))

    def cut(self, name, retention):
        count = len(self.records[name])
        return max(self.pruned[name], count - (retention.revisions or count))

    def inside(self, names, position, retention):
        return position >= self.floor(retention) and all(
            max(self.revision(name, position), 1) > self.cut(name, retention) for name in names
        )

    def prune(self, retention):
        for name in NAMES:
            floor = self.revision(name, self.floor(retention))
            self.pruned[name] = max(self.cut(name, retention), floor - 1)


async def step(root, model, retention, rng):
    name, value, action = rng.choice(NAMES), rng.randrange(1000), rng.randrange(10)
    handle = root.handle(COUNT, name)
    if action < 4:
        await handle.set(value)
        model.commit({name: value})
    elif action == 4:
        await handle.set(value)
        model.commit({name: value})
        if value % 2:
            await handle.erase()
            model.records[name] = [(end, None) for end, _ in model.records[name]]
        else:
            await handle.clear()
        model.commit({name: None})
    elif action < 7:
        handles = [root.handle(COUNT, name) for name in NAMES]
        await root.transact(handles, lambda tx: [tx.set(h, value) for h in handles])
        model.commit(dict.fromkeys(NAMES, value))
    elif action == 7:
        await root.prune()
        model.prune(retention)
    else:
        to = max(0, model.end - rng.randrange(12))
        changed = [n for n in NAMES if model.revision(n, to) < len(model.records[n])]
        if model.inside(changed, to, retention):
            assert await root.revert(COUNT, to=to) == len(changed)
            model.commit({name: model.value(name, to) for name in changed})
        else:
            with pytest.raises(sa.HistoryNotRetainedError):
                await root.revert(COUNT, to=to)


async def compare(root, model, retention, name, position):
    handle = root.handle(COUNT, name)
    if model.inside([name], position, retention):
        then = await handle.as_of(position=position)
        assert then.revision == model.revision(name, position)
        assert (then.value if then.has_value else None) == model.value(name, position)
    else:
        with pytest.raises(sa.HistoryNotRetainedError) as raised:
            await handle.as_of(position=position)
        inside = [p for p in range(model.end + 1) if model.inside([name], p, retention)]
        assert list(raised.value.retained) == inside


@pytest.mark.parametrize("seed", range(4))
async def test_as_of_and_revert_agree_with_a_model(storage, seed, mock_clock):
    rng, model = random.Random(seed), Model()
    for turn in range(5):
        if not turn or storage.kind != "memory":  # whose retention is fixed
            retention = sa.Retention(rng.choice([None, 2, 6]), positions=rng.choice([None, 4, 15]))
        options = {} if storage.kind == "memory" else {"replace_retention": True}
        provider = storage.provider(retention=retention, **options)
        async with sa.open_root("app", [COUNT], provider) as root:
            for _ in range(20):
                await step(root, model, retention, rng)
                for name in NAMES:
                    position = max(0, model.end - rng.randrange(25))
                    await compare(root, model, retention, name, position)


async def test_a_refusal_names_the_oldest_position_that_works(storage):
    provider = storage.provider(retention=sa.Retention(revisions=2, positions=5))
    async with sa.open_root("app", [COUNT], provider) as root:
        for value in range(9):
            await root.handle(COUNT, "a").set(value)
        with pytest.raises(sa.HistoryNotRetainedError) as raised:
            await root.revert(COUNT, to=1)
        assert await root.revert(COUNT, to=raised.value.retained.start) == 1
