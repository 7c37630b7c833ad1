"""A state with fields of many kinds, random values and queries, and what a query should find.

`python -m tests.finding.devices DEPLOY PLACE` writes what it is told, and answers queries.
"""

import enum
import itertools
import sys
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import attrs
import trio

import statesman_actors as sa
from tests.living.child import hear, say
from tests.living.domain import opened
from tests.storages import SharedStorage


class Plan(enum.Enum):
    FREE = "free"
    PRO = "pro"


@attrs.frozen
class Address:
    city: str


@attrs.frozen
class Device:
    site: str = "s"
    online: bool = True
    level: int = 0
    load: float | None = None
    price: Decimal = Decimal(0)
    seen: datetime | None = None
    built: date = date(2020, 1, 1)
    plan: Plan = Plan.FREE
    address: Address | None = None
    tags: tuple[str, ...] = ()


INDEXES = [
    ("site", "online"),
    ("plan", "level"),
    ("tags", "built"),
    *((name,) for name in ("level", "load", "price", "seen", "address.city")),
]
TEXTS = [
    "",
    " ",
    "a",
    "a b",
    "a\t",
    "a!",
    "a#",
    "ab",
    "A",
    "é",
    "~",
    "'%_",
    "\uffff",
    "😀",
    "ß" * 200,
]
NOON = datetime(2030, 1, 1, 12, tzinfo=UTC)
CHOICES = {
    "site": TEXTS[:4] + TEXTS[-3:],
    "online": [False, True],
    "level": [-(10**30), -100, -12, -10, -9, -1, 0, 1, 9, 10, 12, 2**63],
    "load": [None, -1e300, -1.25, -1.2, -1e-300, -0.0, 0.0, 0.1, 1.2, 1.25, 1e22],
    "price": [Decimal(text) for text in ("-10.5", "-10.50", "-0.01", "0", "1E+2", "100", "99.99")],
    "seen": [
        None,
        NOON,
        NOON.astimezone(timezone(timedelta(hours=-9))),
        NOON + timedelta(microseconds=1),
        datetime(1969, 12, 31, tzinfo=timezone(timedelta(hours=5))),
    ],
    "built": [date.min, date(1969, 12, 31), date(2020, 2, 29), date.max],
    "plan": list(Plan),
    "address.city": [None, *TEXTS],
    "tags": TEXTS[2:8] + TEXTS[-2:],
}
NAMES = [*(f"d{n}" for n in range(16)), "D", "d 1", "d1\t", "é", "😀"]


def devices(indexes=INDEXES, version=1, **options):
    """Each later version negates the level."""
    migrations = dict.fromkeys(range(1, version), lambda data: data | {"level": -data["level"]})
    options |= {"partitioned": True, "version": version, "migrations": migrations}
    return sa.State("device", Device, indexes=indexes, reducers={Device: _put}, **options)


def _put(_, new):
    return new


device, unindexed = devices(initial=Device()), devices([], initial=Device())


def random_device(rng):
    values = {name: rng.choice(choices) for name, choices in CHOICES.items()}
    city = values.pop("address.city")
    values["tags"] = tuple(rng.choices(CHOICES["tags"], k=rng.randrange(4)))
    return Device(**values, address=None if city is None else Address(city))


def random_query(rng, indexes=INDEXES):
    """A `where`, and the index that orders its answer."""
    index = rng.choice(indexes)
    fields = index[: rng.randint(1, len(index))]
    where = {name: rng.choice(CHOICES[name]) for name in fields}
    if rng.random() < 0.6:
        where[fields[-1]] = sa.Between(*rng.choices([None, *CHOICES[fields[-1]]], k=2))
    return where, index


def _values(value, name):
    if name == "address.city":
        return [value.address and value.address.city]
    return value.tags if name == "tags" else [getattr(value, name)]


def _key(value):
    return (0,) if value is None else (1, value.value if isinstance(value, Plan) else value)


def _fits(value, wanted):
    if not isinstance(wanted, sa.Between):
        return value == wanted
    above = value is not None and _key(wanted.low) <= _key(value)
    return above and (wanted.high is None or _key(value) <= _key(wanted.high))


def expected(values, where, index):
    """The partitions that match, in order, by Python's own comparisons."""
    places = []
    for partition, value in values.items():
        rows = itertools.product(*(_values(value, name) for name in index))
        fitting = [row for row in rows if all(map(_fits, row, where.values()))]
        if fitting:
            places.append((min(tuple(map(_key, row)) for row in fitting), partition))
    return [partition for _, partition in sorted(places)]


async def all_pages(ask, limit):
    found = []
    while page := await ask(after=found[-1] if found else None, limit=limit):
        assert len(page) <= limit
        found += page
        assert len({each.partition for each in found}) == len(found), "a partition came twice"
        if len(page) < limit:
            break
    return found


async def names(root, state, where):
    return [each.partition for each in await root.find(state, where)]


async def main(deploy, location):
    state = {"indexed": device, "unindexed": unindexed}[deploy]
    async with opened(SharedStorage(location).provider(), state) as root:
        say("open")
        while True:
            match await hear():
                case ["set", partitions, level]:
                    await root.dispatch_many(state, [(p, Device(level=level)) for p in partitions])
                    say("done")
                case ["find", level]:
                    say(await names(root, state, {"level": level}))
                case ["invalidate", tag]:
                    await root.invalidate(state, where={"tags": tag})
                    say("done")


if __name__ == "__main__":
    trio.run(main, *sys.argv[1:])
