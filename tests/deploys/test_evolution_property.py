"""Random types gain fields, and old code edits them at random.

The oracle is new code making the same edit: `evolve` keeps an object's added fields, and a new
object has the defaults. Each stored object's added field has a number of its own.
"""

import itertools
import random
from collections import Counter
from typing import NamedTuple

import pytest

import statesman_actors as sa
from tests.deploys.versions import FAMILIES, changed, frozen, running

OLD, NEW = 0, 1


class Kind(NamedTuple):
    form: str
    parts: list
    types: tuple  # as old and as new code declare it
    marked: bool = False


NUMBER, TEXT = Kind("number", [], (int, int)), Kind("text", [], (str, str))


def random_class(rng, depth, names, family=None):
    parts = [rng.choice([NUMBER, TEXT]) for _ in range(rng.randint(1, 2))]
    parts += [random_kind(rng, depth - 1, names) for _ in range(rng.randint(0, 2) if depth else 0)]
    family, name, marked = family or rng.choice(FAMILIES), f"C{next(names)}", rng.random() < 0.8
    if family.__name__ == "model" and len(parts) > 2:
        family = frozen  # pydantic takes no other library's classes without more ado
    if family.__name__ == "model" and parts[-1].parts:
        family = frozen
    old, new = ({f"f{n}": part.types[age] for n, part in enumerate(parts)} for age in (OLD, NEW))
    new |= {"mark": (int, 0)} if marked else {}
    return Kind("class", parts, (family(name, **old), family(name, **new)), marked)


def random_kind(rng, depth, names):
    form = rng.choice(["class", "list", "list", "dict", "union", "optional", "pair", "set"])
    if form == "class":
        return random_class(rng, depth, names)
    if form == "set":
        parts = [random_class(rng, 0, names, frozen)]
    elif form in ("union", "optional"):
        parts = [random_class(rng, depth, names) for _ in range(1 + (form == "union"))]
    else:
        parts = [(random_kind if depth and rng.random() < 0.3 else random_class)(rng, depth, names)]
    spell = {
        "list": lambda a: list[a],
        "dict": lambda a: dict[str, a],
        "set": lambda a: frozenset[a],
        "pair": lambda a: tuple[a, a],
        "optional": lambda a: a | None,
        "union": lambda a, b: a | b,
    }[form]
    return Kind(form, parts, tuple(spell(*(p.types[age] for p in parts)) for age in (OLD, NEW)))


class Hand:
    """Makes and edits values. With one seed, old and new code take the same steps."""

    def __init__(self, seed, age, marks=None):
        self.rng, self.age, self.marks = random.Random(seed), age, marks

    def make(self, kind):
        rng, parts = self.rng, kind.parts
        match kind.form:
            case "number":
                return rng.choice([0, 1, 2, rng.randrange(10**9)])
            case "text":
                return f"text {rng.randrange(10**9)}"
            case "class":
                fields = {f"f{n}": self.make(part) for n, part in enumerate(parts)}
                mark = {"mark": next(self.marks)} if self.marks and kind.marked else {}
                return kind.types[self.age](**fields, **mark)
            case "list":
                return [self.make(parts[0]) for _ in range(rng.randrange(4))]
            case "set":
                return frozenset(distinct(self.make(parts[0]) for _ in range(rng.randrange(4))))
            case "dict":
                return {self.make(TEXT): self.make(parts[0]) for _ in range(rng.randrange(4))}
            case "pair":
                return self.make(parts[0]), self.make(parts[0])
        return (
            None if kind.form == "optional" and rng.random() < 0.2 else self.make(rng.choice(parts))
        )

    def edit(self, kind, value):
        rng, parts = self.rng, kind.parts
        match kind.form:
            case "number":
                return value + 1
            case "text":
                return self.make(TEXT)
            case "class":
                chosen = rng.sample(range(len(parts)), rng.randint(1, min(2, len(parts))))
                edits = {f"f{n}": self.edit(parts[n], getattr(value, f"f{n}")) for n in chosen}
                return changed(value, **edits)
            case "list":
                return self.rearrange(parts[0], list(value))
            case "set":
                return frozenset(distinct(self.rearrange(parts[0], sorted(value, key=known))))
            case "dict":
                return self.rekey(parts[0], dict(value))
            case "pair":
                first, second = value[:: rng.choice([1, -1])]
                return self.edit(parts[0], first) if rng.random() < 0.7 else first, second
        own = [part for part in parts if type(value) is part.types[self.age]]
        if own and rng.random() < 0.7:
            return self.edit(own[0], value)
        others = [part for part in parts if part not in own]
        return self.make(others[0]) if others else None

    def rearrange(self, kind, items):
        rng = self.rng
        for step in rng.sample(["insert", "remove", "shuffle", "edit"], rng.randint(1, 3)):
            if step == "insert":
                items.insert(rng.randint(0, len(items)), self.make(kind))
            elif step == "shuffle":
                rng.shuffle(items)
            elif step == "edit":
                items = [self.edit(kind, each) if rng.random() < 0.5 else each for each in items]
            elif items:
                del items[rng.randrange(len(items))]
        return items

    def rekey(self, kind, table):
        rng, keys = self.rng, list(table)
        step = rng.choice(["add", "remove", "rename", "swap", "edit", "evict"]) if keys else "add"
        if step in ("remove", "evict"):
            del table[rng.choice(keys)]
        if step in ("add", "evict"):
            table[self.make(TEXT)] = self.make(kind)
        elif step == "rename":
            table[self.make(TEXT)] = table.pop(rng.choice(keys))
        elif step == "swap":
            table[keys[0]], table[keys[-1]] = table[keys[-1]], table[keys[0]]
        elif step == "edit":
            table = {k: self.edit(kind, v) if rng.random() < 0.6 else v for k, v in table.items()}
        return table


def known(item):
    return repr((item.f0, getattr(item, "f1", None)))


def distinct(items):
    return {known(item): item for item in items}.values()


@pytest.mark.parametrize("first_seed", range(0, 200, 50))
async def test_whatever_old_code_writes_the_added_fields_are_kept_or_it_is_refused(first_seed):
    outcomes = Counter()
    for seed in range(first_seed, first_seed + 50):
        kind = random_class(random.Random(seed), 2, itertools.count())
        async with running(*kind.types) as (old, new):
            for turn in (f"{seed} {n}" for n in range(8)):
                start = Hand(turn, NEW, itertools.count(1)).make(kind)
                await new().set(start)
                try:
                    await old().update(lambda v, t=turn, k=kind: Hand(t + "!", OLD).edit(k, v))
                except sa.SchemaError:
                    outcomes["refused"] += 1
                    assert await new.value() == start, turn
                else:
                    outcomes["kept"] += 1
                    assert await new.value() == Hand(turn + "!", NEW).edit(kind, start), turn
    assert outcomes["kept"] > 3 * outcomes["refused"] > 0
