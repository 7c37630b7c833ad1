"""A value's round trip through its codec, for each family of classes, against release 0.1.0.

As a program it times one case with whichever package is on the path.
"""

import dataclasses
import io
import os
import subprocess
import sys
import tempfile
import time
import zipfile
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import attrs
import msgspec

import statesman_actors as sa

RELEASE = "1ddd2fa"
REPOSITORY = Path(__file__).parents[2]
FAMILIES = "attrs", "attrs with a converter", "dataclass", "pydantic", "msgspec"
SIZES = {"small": 0, "1,000 items": 1000}


def _class(family, name, /, **fields):
    if family == "dataclass":
        return dataclasses.make_dataclass(name, fields.items(), frozen=True)
    if family == "msgspec":
        return msgspec.defstruct(name, fields.items(), frozen=True)
    if family == "pydantic":
        import pydantic

        return pydantic.create_model(name, **fields)
    converts = {"name": str} if "converter" in family else {}
    made = {n: attrs.field(type=tp, converter=converts.get(n)) for n, tp in fields.items()}
    return attrs.make_class(name, made, frozen=True, slots=True)


def _state(family, cls):
    """Release 0.1.0 needs the library's own codec for two of the families."""
    try:
        return sa.State("value", cls)
    except sa.DeclarationError:
        if family == "msgspec":
            codec = sa.Codec(msgspec.json.encode, msgspec.json.Decoder(cls).decode)
        else:
            codec = sa.Codec(cls.__pydantic_serializer__.to_json, cls.model_validate_json)
        return sa.State("value", cls, codec=codec)


def _rate(family, items, seconds):
    """Round trips in a second of processor time: encode, decode and compare, as a write does."""
    line = _class(family, "Line", name=str, count=int, price=float)
    order = _class(family, "Order", name=str, count=int, placed=datetime, lines=tuple[line, ...])
    lines = tuple(line(name=f"item {n}", count=n, price=n / 4) for n in range(items))
    value = order(name="Ada", count=1, placed=datetime(2030, 1, 1, tzinfo=UTC), lines=lines)
    encode, batch, done = _state(family, order)._values.encode, range(1 if items else 500), 0
    start = time.process_time()
    while (spent := time.process_time() - start) < seconds:
        for _ in batch:
            encode(value, None)
        done += len(batch)
    return done / spent


def _in_child(package, family, items, seconds):
    command = [sys.executable, "-P", __file__, family, str(items), str(seconds)]
    return float(subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(package)}))


def values():
    from tests.benchmarks.harness import Race, effort, race  # the old release has other tests

    archive = subprocess.check_output(["git", "archive", "--format=zip", RELEASE], cwd=REPOSITORY)
    with tempfile.TemporaryDirectory() as old:
        zipfile.ZipFile(io.BytesIO(archive)).extractall(old)
        races = [
            Race(
                f"{family}, {size}",
                partial(_in_child, REPOSITORY, family, items, effort.seconds),
                {"0.1.0": partial(_in_child, old, family, items, effort.seconds)},
                1 if family.startswith("attrs") else None,
            )
            for family in FAMILIES
            for size, items in SIZES.items()
        ]
        race("Round trips of a value", races)


if __name__ == "__main__":
    print(_rate(sys.argv[1], int(sys.argv[2]), float(sys.argv[3])))
