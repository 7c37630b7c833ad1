"""The manifest depends on what is declared, and on nothing else."""

import json
import os
import re
import sys
from datetime import timedelta

import attrs
import pytest
import trio

import statesman_actors as sa
from tests.model import manifests
from tests.model.manifests import load, manifest_of


def record(**fields):
    typed = {name: attrs.field(type=kind) for name, kind in fields.items()}
    return attrs.make_class("Account", typed, frozen=True)


def state(path="account", kind=None, **options):
    return sa.State(path, kind or record(balance=int), **options)


def reducers(*names):
    return {type(name, (), {}): lambda value, command: value for name in names}


@pytest.mark.parametrize("seed", ["1", "2"])
async def test_another_process_gives_the_same_manifest(seed):
    child = await trio.run_process(
        [sys.executable, manifests.__file__],
        env={**os.environ, "PYTHONHASHSEED": seed},
        capture_stdout=True,
    )
    assert child.stdout.decode().strip() == (await manifest_of(*manifests.STATES)).to_json()


async def test_the_json_is_strict_and_lists_the_states_by_path():
    manifest = await manifest_of(state("b", reducers=reducers("Open", "Close")), state("a"))
    document = json.loads(manifest.to_json(), parse_constant=pytest.fail)
    assert re.fullmatch("[0-9a-f]{64}", manifest.fingerprint)
    assert (document["root"], document["fingerprint"]) == ("app", manifest.fingerprint)
    listed = [(entry["path"], entry["commands"]) for entry in document["states"]]
    assert listed == [("a", []), ("b", ["Close", "Open"])]


async def test_every_declared_difference_changes_the_fingerprint():
    variants = [
        state(),
        state("other"),
        state(kind=record(balance=float)),
        state(kind=record(total=int)),
        state(kind=record(balance=int, owner=str)),
        state(kind=record(balance=list[int])),
        state(kind=record(balance=list[str])),
        state(kind=record(balance=int) | None),
        state(partitioned=True),
        state(loader=load),
        state(version=2),
        state(reducers=reducers("Deposit")),
        state(reducers=reducers("Withdraw")),
        state(retention=sa.Retention(revisions=5)),
        state(sensitive=True),
        state(skip_unchanged=True),
        *(state(freshness=sa.Freshness(**{name: 5})) for name in attrs.fields_dict(sa.Freshness)),
        state(refresh=sa.Refresh(on_first_read=False)),
        state(refresh=sa.Refresh(when_stale=False)),
        state(refresh=sa.Refresh(on_signals=["rates"])),
        *(
            state(refresh=sa.Refresh(**{name: 5}))
            for name in ("timeout", "backoff", "max_backoff", "max_concurrent")
        ),
    ]
    fingerprints = [(await manifest_of(variant)).fingerprint for variant in variants]
    assert len(set(fingerprints)) == len(variants)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ([state("a"), state("b")], [state("b"), state("a")]),
        ([state(reducers=reducers("A", "B"))], [state(reducers=reducers("B", "A"))]),
        ([state(kind=record(a=int, b=str))], [state(kind=record(b=str, a=int))]),
        ([state(kind=int | str | None)], [state(kind=str | None | int)]),
        ([state(freshness=sa.Freshness(60))], [state(freshness=sa.Freshness(timedelta(0, 60)))]),
    ],
    ids=["states", "commands", "fields", "union", "duration"],
)
async def test_order_and_spelling_do_not_change_the_fingerprint(one, other):
    assert (await manifest_of(*one)).fingerprint == (await manifest_of(*other)).fingerprint


async def test_a_root_refuses_a_path_twice_and_anything_but_states():
    with pytest.raises(sa.DeclarationError, match="'app' has account twice"):
        await manifest_of(state(), state(kind=int))
    with pytest.raises(TypeError, match="State objects, not str"):
        await manifest_of("account")
