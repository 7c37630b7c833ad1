"""Exports that are saved another way, damaged, or altered and given right checksums again.

Each is refused with its line and leaves storage empty, or it gives a ledger that `verify` accepts
and that crashes no command. Without new checksums, it has to be the ledger that was exported.
"""

import contextlib
import functools
import io
import json
import random
import re
from collections import Counter

import statesman_actors as sa
from statesman_actors._admin import shown, stored, summary
from statesman_actors._admin.tail import Tail
from statesman_actors._ledger import stuck
from statesman_actors._ledger.ledger import Ledger
from statesman_actors._ledger.session import system_time
from tests.ledger.shop import contents, exported
from tests.ledger.test_backup_format import opening, with_checksums

from . import odd, samples

CASES = 100
_LOST_COPY = "the copy of its value is missing"
_REFUSAL = re.compile(r"The export is refused: line \d+ \w.{8,}Nothing was restored\.", re.DOTALL)
_JUNK = (
    b"\0",
    b"\xff",
    b"\xed\xa0\x80",
    b"\\ud800",
    b"\\u0000",
    b"\xef\xbb\xbf",
    b"\r",
    b"\n",
    b"[" * 3000,
)


class Sample:
    def __init__(self, data):
        self.data, self.lines = data, data.splitlines(keepends=True)
        self.documents = [json.loads(line) for line in self.lines]
        self.openings = list(map(opening, self.documents))
        self.kept = [row for row in contents(data) if not row.get("key", "").startswith("lease\t")]
        self.by_kind = {}
        for index, row in enumerate(self.documents):
            kind = row.get("operation") or row.get("key", row["kind"]).partition("\t")[0]
            self.by_kind.setdefault(kind, []).append(index)

    def pick(self, rng):
        """A line. Rare kinds come up as often as common ones."""
        return rng.choice(rng.choice(list(self.by_kind.values())))


@functools.cache
def prepare():
    return [Sample(data) for data in samples.exports()]


def saved_another_way(rng, sample):
    ending = rng.choice([b"\n", b"\r\n"])
    blanks = [b""] * 9 + [ending, b" \t" + ending]
    data = b"".join(rng.choice(blanks) + line.rstrip() + ending for line in sample.lines)
    return rng.choice([b"", b"\xef\xbb\xbf"]) + rng.choice([data, data.rstrip(), data + ending])


def damaged(rng, sample):
    if rng.random() < 0.3:
        return b"".join(_shuffled(rng, sample.lines, sample.pick(rng)))
    return _spoiled(rng, sample.data)


def bytes_altered(rng, sample):
    openings, index = sample.openings.copy(), sample.pick(rng)
    openings[index] = _spoiled(rng, openings[index])
    return with_checksums(openings)


def lines_altered(rng, sample):
    *rows, end = _shuffled(rng, sample.documents, sample.pick(rng))
    counts = Counter(row["kind"] for row in rows)
    if end["kind"] == "end":
        end = end | {"records": counts["record"], "cells": counts["cell"]}
    return with_checksums(map(opening, [*rows, end]))


def fields_altered(rng, sample):
    openings = sample.openings.copy()
    for _ in range(rng.choice([1, 1, 1, 2])):
        index = sample.pick(rng)
        row = json.loads(sample.openings[index] + b"}")
        if "value" in row and rng.random() < 0.5:
            row["value"] = odd.document(rng, json.loads(row["value"]))
            row |= {"size": len(row["value"])} if "size" in row else {}
            openings[index] = opening(row)
        else:
            if row["kind"] == "record" and rng.random() < 0.3:  # one that it may have left out
                row.setdefault(rng.choice(["rest", "flags", "version", "skew", "due"]), 1)
            openings[index] = odd.document(rng, row).encode().removesuffix(b"}")
    return with_checksums(openings)


def _spoiled(rng, data):
    at = rng.randrange(len(data))
    flipped = bytes([data[at] ^ 1 << rng.randrange(8)]) + data[at + 1 :]
    shortened, lengthened = data[at + rng.randint(1, 40) :], rng.choice(_JUNK) + data[at:]
    return data[:at] + rng.choice([b"", flipped, flipped, shortened, lengthened])


def _shuffled(rng, lines, index):
    """One line is missing, moved or there twice."""
    lines = lines.copy()
    line = lines.pop(index) if rng.random() < 0.7 else lines[index]
    if rng.random() < 0.5:
        lines.insert(rng.choice([index, index + 1, rng.randrange(len(lines))]), line)
    return lines


_CHANGES = saved_another_way, *[damaged, bytes_altered, lines_altered] * 2, *[fields_altered] * 8


async def run(seed, fresh):
    """`fresh` gives empty storage. It is used again for as long as it stays empty."""
    rng, counts, left = random.Random(seed), Counter(), CASES
    while left:
        with fresh() as storage:
            outcome = "refused"
            while left and outcome == "refused":
                left -= 1
                sample, change = rng.choices(prepare(), [1, 3])[0], rng.choice(_CHANGES)
                data = change(rng, sample)
                try:
                    outcome = await _judge(storage, data, sample, change)
                except Exception as error:
                    new = [line[:600] for line in data.splitlines() if _is_new(line, sample)]
                    error.add_note(f"Seed {seed}, {change.__name__}: {new[:2]}")
                    raise
                counts[outcome] += 1
    return counts


def _is_new(line, sample):
    start = line.rpartition(b',"check"')[0]
    return start not in sample.openings and line + b"\n" not in sample.lines


def _look_at_everything(tx):
    """What the commands and the inspector ask of a ledger."""
    manifests, now = stored.usable_manifests(tx), system_time()
    summary.gather(tx, "default", manifests, now)
    for root in manifests:
        list(map(shown.stuck_item, stuck.page(tx, root, None, 100)))
    for state, record in Tail().page(tx, 0).records:
        shown.show(state, record, now), shown.timers(tx, state, record)


async def _judge(storage, data, sample, change):
    provider = storage.provider()
    try:
        await sa.restore(provider, io.BytesIO(data))
    except ValueError as error:
        assert change is not saved_another_way, f"a sound export is refused: {error}"
        assert _REFUSAL.match(str(error)), f"the refusal does not say why: {error}"
        await provider.open()
        try:
            found = await provider.read(lambda tx: (tx.tip().position, tx.scan("", None, 1)))
        finally:
            await provider.close()
        assert found == (0, []), "a refused export left something in storage"
        return "refused"
    # Restore lets this one flaw through on purpose, since the source cannot mend it either.
    problems = [p for p in (await sa.verify(provider)).problems if not p.endswith(_LOST_COPY)]
    assert not problems, f"verify rejects what was restored: {problems}"
    async with Ledger.visit(provider) as ledger:
        with contextlib.suppress(sa.StatesmanError, ValueError):  # one line, and no traceback
            await ledger.read(_look_at_everything)
    if change in (saved_another_way, damaged):
        assert contents(await exported(provider)) == sample.kept, "damage was restored"
    return "restored"
