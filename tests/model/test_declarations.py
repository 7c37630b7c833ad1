"""Declarations are frozen, and are checked when they are made."""

import math
from datetime import timedelta

import attrs
import pytest

import statesman_actors as sa


@attrs.frozen
class Add:
    amount: int


class Opaque:
    pass


def same(value, *_):
    return value


async def load(context):
    return 1


async def generate(context):
    yield 1


def refuse(value):
    raise ArithmeticError("never")


@pytest.mark.parametrize("path", ["a", "bank/account", "v2/user_profile/e-mail", "x" * 200])
def test_a_path_is_lower_case_segments(path):
    assert sa.State(path, int).path == path


@pytest.mark.parametrize(
    "path", ["", "Bank", "/a", "a/", "a//b", "a b", "a\n", "é", "a/../b", "x" * 201, None, b"a"]
)
def test_any_other_path_is_refused(path):
    with pytest.raises(sa.DeclarationError, match="a path is"):
        sa.State(path, int)


BAD_STATES = [
    ({"initial": 1, "loader": load}, "initial and loader exclude each other"),
    ({"initial": None, "loader": load}, "initial and loader exclude each other"),
    ({"initial": "one"}, "initial is refused"),
    ({"initial": None}, "initial is refused"),
    ({"initial": 1, "validate": refuse}, "initial is refused.*never"),
    ({"loader": 1}, "loader must be an async function"),
    ({"loader": generate}, "loader must be an async function"),
    ({"reducers": {"add": same}}, "command classes"),
    ({"reducers": {Add(1): same}}, "command classes"),
    ({"reducers": {Add: 1}}, "reducer for Add must be callable"),
    ({"reducers": {Add: load}}, "reducer for Add.*not async"),
    ({"reducers": [same]}, "reducers"),
    ({"reducers": None}, "reducers"),
    ({"validate": True}, "validate must be callable"),
    ({"validate": load}, "validate.*not async"),
    ({"partitioned": 1}, "partitioned must be a bool"),
    ({"skip_unchanged": "yes"}, "skip_unchanged must be a bool"),
    ({"sensitive": None}, "sensitive must be a bool"),
    ({"freshness": 60}, "freshness must be a Freshness"),
    ({"refresh": sa.Freshness()}, "refresh must be a Refresh"),
    ({"retention": None}, "retention must be a Retention"),
    ({"retention": sa.Retention(revert_only=True)}, "give it to the provider"),
    ({"codec": (same, same)}, "codec must be a Codec"),
    ({"timer": same}, "timer must be a Timer"),
    ({"refresh": sa.Refresh(every=1)}, "need a loader"),
    ({"refresh": sa.Refresh(warm=[None])}, "need a loader"),
    ({"refresh": sa.Refresh(across_processes=True)}, "need a loader"),
    ({"loader": load, "refresh": sa.Refresh(warm=["a"])}, "has no partitions"),
    ({"loader": load, "partitioned": True, "refresh": sa.Refresh(warm=[None])}, "name a partition"),
    ({"loader": load, "partitioned": True, "refresh": sa.Refresh(warm=[""])}, "1 to 1,024"),
    ({"version": 0}, "version must be between"),
    ({"version": 1.0}, "version must be an int"),
    ({"migrations": {1: same}}, "without a gap"),
    ({"version": 3, "migrations": {1: same}}, "without a gap"),
    ({"version": 2, "migrations": {"1": same}}, "key of migrations"),
    ({"version": 2, "migrations": {1: load}}, "migration from version 1.*not async"),
    ({"version": 2, "migrations": [same]}, "migrations"),
]


@pytest.mark.parametrize(("options", "message"), BAD_STATES)
def test_a_bad_state_is_refused_with_its_path_and_the_reason(options, message):
    with pytest.raises(sa.DeclarationError, match=f"'bank/count'.*{message}"):
        sa.State("bank/count", int, **options)


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        (Opaque, "Opaque.*codec"),
        (list[Opaque], "Opaque.*codec"),
        (7, "not a type"),
        ("Account", "cannot resolve"),
    ],
)
def test_a_type_that_the_default_codec_cannot_hold_is_refused(kind, message):
    with pytest.raises(sa.DeclarationError, match=f"'value'.*{message}"):
        sa.State("value", kind)


def test_a_codec_makes_any_type_possible():
    assert sa.State("value", Opaque, codec=sa.Codec(same, same)).type is Opaque


DURATIONS = [
    (sa.Freshness, "fresh_for"),
    (sa.Freshness, "stale_while_revalidate"),
    (sa.Freshness, "keep_last_known_for"),
    (sa.Refresh, "timeout"),
    (sa.Refresh, "backoff"),
    (sa.Refresh, "max_backoff"),
    (sa.Refresh, "every"),
    (sa.Retention, "seconds"),
]


@pytest.mark.parametrize(("policy", "field"), DURATIONS)
def test_a_duration_is_seconds_or_a_timedelta(policy, field):
    assert policy(**{field: timedelta(milliseconds=1500)}) == policy(**{field: 1.5}) != policy()


@pytest.mark.parametrize(("policy", "field"), DURATIONS)
def test_a_bad_duration_is_refused_by_name(policy, field):
    for bad in (-1, timedelta(seconds=-1), math.nan, "60", True):
        with pytest.raises(sa.DeclarationError, match=rf"{policy.__name__}\.{field}"):
            policy(**{field: bad})


@pytest.mark.parametrize("seconds", [timedelta.max, 1e300, 1.7e308, math.inf])
async def test_a_window_longer_than_the_calendar_never_ends(seconds):
    state = sa.State("value", int, freshness=sa.Freshness(seconds, seconds, seconds))
    async with sa.open_root("app", [state], sa.MemoryProvider()) as root:
        snapshot = await root.handle(state).set(1)
    assert (snapshot.status, snapshot.fresh_until) == (sa.Status.READY, None)


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: sa.Refresh(timeout=0), "timeout must be more than 0"),
        (lambda: sa.Refresh(backoff=math.inf), "backoff must be finite"),
        (lambda: sa.Refresh(backoff=5, max_backoff=4), "max_backoff must be at least backoff"),
        (lambda: sa.Refresh(every=0), "every must be"),
        (lambda: sa.Refresh(every=math.inf), "every must be"),
        (lambda: sa.Refresh(max_concurrent=0), "max_concurrent must be"),
        (lambda: sa.Refresh(max_concurrent=True), "max_concurrent must be"),
        (lambda: sa.Refresh(on_first_read=1), "on_first_read must be True or False"),
        (lambda: sa.Refresh(when_stale=None), "when_stale must be True or False"),
        (lambda: sa.Refresh(across_processes="no"), "across_processes must be True or False"),
        (lambda: sa.Refresh(on_signals="rates"), "give a list"),
        (lambda: sa.Refresh(on_signals=[""]), "signal's name"),
        (lambda: sa.Refresh(warm="EUR"), "give a list"),
        (lambda: sa.Retention(revisions=0), "revisions must be"),
        (lambda: sa.Retention(positions=1.5), "positions must be"),
        (lambda: sa.Retention(payload_bytes=-1), "payload_bytes must be"),
        (lambda: sa.Retention(revert_only=1), "revert_only must be"),
        (lambda: sa.Codec(None, same), "encode must be callable"),
        (lambda: sa.Codec(same, None), "decode must be callable"),
        (lambda: sa.Timer(None, same), "due must be callable"),
        (lambda: sa.Timer(same, load), "fire.*not async"),
        (lambda: sa.Loaded(1, fresh_for=-1), "fresh_for must be"),
    ],
)
def test_a_bad_policy_is_refused_with_the_reason(declare, message):
    with pytest.raises(sa.DeclarationError, match=message):
        declare()


def test_the_defaults_are_the_documented_ones():
    assert attrs.astuple(sa.Freshness()) == (math.inf, 0, math.inf)
    assert sa.Refresh() == sa.Refresh(True, True, 30, 1, 30, None)
    state = sa.State("value", int)
    assert (state.partitioned, state.freshness, state.refresh) == (
        False,
        sa.Freshness(),
        sa.Refresh(),
    )


@pytest.mark.parametrize(
    "declaration",
    [
        sa.State("value", int),
        sa.Freshness(),
        sa.Refresh(),
        sa.Retention(),
        sa.Codec(same, same),
        sa.Timer(same, same),
        sa.Loaded(1, 1),
    ],
    ids=lambda declaration: type(declaration).__name__,
)
def test_a_declaration_is_frozen(declaration):
    for field in attrs.fields(type(declaration)):
        with pytest.raises(attrs.exceptions.FrozenInstanceError):
            setattr(declaration, field.name, None)


def test_a_declaration_keeps_its_own_copy_of_what_it_is_given():
    reducers, signals = {Add: same}, ["rates"]
    state = sa.State("value", int, reducers=reducers, refresh=sa.Refresh(on_signals=signals))
    reducers.clear()
    signals.clear()
    assert (dict(state.reducers), state.refresh.on_signals) == ({Add: same}, ("rates",))
    with pytest.raises(TypeError):
        state.reducers[int] = same
