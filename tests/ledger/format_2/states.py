"""The root "depot", with all that format 2 added. Receipts and items hold these names: keep them.

The fixture also has format 1's root "shop". A deadline here is either long past or ages away.
"""

# ruff: noqa: RUF009 (those defaults are immutable)

import json
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from ipaddress import IPv4Address, IPv4Interface, IPv6Network
from pathlib import PurePosixPath
from uuid import UUID
from zoneinfo import ZoneInfo

import attrs
import trio

import statesman_actors as sa

from ..format_1.states import AGES


@attrs.frozen
class Add(sa.Ask[int]):
    amount: int


@attrs.frozen
class Rename(sa.Ask[str]):
    owner: str


@attrs.frozen
class Note:
    text: str


@attrs.frozen
class Ship:
    item: str


@attrs.frozen
class Refund:
    item: str


@attrs.frozen
class Device:
    site: str
    battery: int
    tags: tuple[str, ...] = ()
    offline_at: datetime | None = None
    report_at: datetime | None = None
    events: tuple[str, ...] = ()


@attrs.frozen
class Token:
    owner: str


@attrs.frozen
class PlainLabel:
    text: str


@attrs.frozen
class Label:
    text: str
    colour: str = "white"


@attrs.frozen
class Specimen:
    """A field for each kind of rank that an index stores."""

    nothing: int | None = None
    empty: tuple[str, ...] = ()
    flag: bool = True
    number: Decimal = Decimal("-10.5")
    text: str = "Zoë! ~" + "x" * 240
    path: PurePosixPath = PurePosixPath("/a/b")
    zone: ZoneInfo = ZoneInfo("Europe/Oslo")
    day: date = date(1990, 2, 3)
    naive: datetime = datetime(1960, 1, 1)
    aware: datetime = datetime(2020, 6, 1, tzinfo=ZoneInfo("Europe/Oslo"))
    clock: time = time(12, 30)
    utc_clock: time = time(12, 30, tzinfo=UTC)
    duration: timedelta = timedelta(seconds=-90)
    id: UUID = UUID(int=7)
    data: bytes = b"\x00\xff"
    address: IPv4Address = IPv4Address("192.0.2.1")
    interface: IPv4Interface = IPv4Interface("192.0.2.1/24")
    network: IPv6Network = IPv6Network("2001:db8::/32")


@attrs.define
class Outside:
    """The `deps`. A call for a partition fails if it is `down`, and never ends if it is `slow`."""

    down: set[str] = attrs.Factory(set)
    slow: set[str] = attrs.Factory(set)
    calls: list[str] = attrs.Factory(list)

    async def call(self, partition):
        self.calls.append(partition)
        if partition in self.down:
            raise ConnectionError("no route")
        if partition in self.slow:
            await trio.sleep_forever()


def add(count, command):
    if count + command.amount < 0:
        raise ValueError("out of stock")
    return sa.Step(count + command.amount, reply=count)


async def carry_out(effect, context):
    await context.deps.call(context.partition)
    return Note(f"{type(effect).__name__} {effect.item}")


def loader_of(value):
    async def load(context):
        await context.deps.call(context.partition)
        return value

    return load


def event(name):
    return lambda device: attrs.evolve(device, events=(*device.events, name))


NOTES = {Note: lambda notes, note: (*notes, note.text)}

stock = sa.State(
    "stock",
    int,
    partitioned=True,
    initial=0,
    reducers={Add: add},
    retention=sa.Retention(revisions=2, positions=1),
)
inbox = sa.State(
    "inbox",
    tuple[str, ...],
    partitioned=True,
    loader=loader_of(("loaded",)),
    refresh=sa.Refresh(across_processes=True, timeout=3600),
    reducers=NOTES,
)
order = sa.State(
    "order",
    tuple[str, ...],
    partitioned=True,
    initial=(),
    reducers=NOTES,
    effects={Ship: carry_out, Refund: sa.Effect(carry_out, attempts=1)},
)
device = sa.State(
    "device",
    Device,
    partitioned=True,
    indexes=[("site", "battery"), "tags"],
    timer={
        "offline": sa.Timer(lambda device: device.offline_at, event("offline")),
        "report": sa.Timer(lambda device: device.report_at, event("report")),
    },
)
reminders = sa.State(
    "reminders",
    tuple[datetime, ...],
    partitioned=True,
    timer=sa.Timer(lambda times: min(times, default=None), lambda times: times[1:]),
)
token = sa.State(
    "token",
    Token,
    partitioned=True,
    loader=loader_of(Token("new")),
    refresh=sa.Refresh(repeatable=False),
    reducers={Rename: lambda old, command: sa.Step(Token(command.owner), reply=old.owner)},
    sensitive=True,
    indexes=["owner"],
)
login = sa.State("login", str, partitioned=True, expire_after=60)
member = sa.State("member", str, partitioned=True, expire_after=AGES)
label = sa.State("label", Label)
specimen = sa.State("specimen", Specimen, partitioned=True, indexes=[*attrs.fields_dict(Specimen)])
ratio = sa.State(
    "ratio",
    complex,
    codec=sa.Codec(lambda z: json.dumps(str(z)).encode(), lambda data: complex(json.loads(data))),
    validate=lambda z: 1 / z,
    version=2,
    migrations={1: str},
)

STATES = stock, inbox, order, device, reminders, token, login, member, label, specimen, ratio

device_by_battery = sa.State("device", Device, partitioned=True, indexes=["battery"])
reminders_without_timer = sa.State("reminders", tuple[datetime, ...], partitioned=True)
plain_label = sa.State("label", PlainLabel)


def parcel(handler, version):
    migrations = dict.fromkeys(range(1, version), list)
    options = {"reducers": NOTES, "effects": {Ship: handler}, "migrations": migrations}
    return sa.State("parcel", tuple[str, ...], initial=(), version=version, **options)


EARLIER_STATES = device_by_battery, reminders_without_timer, plain_label
