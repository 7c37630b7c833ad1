"""Odd values for both fuzzers. JSON is made as text, since Python cannot write all of it."""

import json

from tests.web.test_odd_input import JSON, TEXTS

NUMBERS = 0, 1, 2, -1, 2**31, 2**44 - 1, 2**44, 2**62, 2**63 - 1, 2**63, -(2**63) + 1, 2**64, 10**18
WORDS = (
    *TEXTS,
    *(" ", "\t", "\r\n", "%", "'", "\\", "\ud800", "\udc80a", "a" * 1025),
    *("٣", "\uff11", "1e3", "1e999999999", "-1e-999999999", "sNaN", "Infinity"),
)
_RAW = (
    *map(json.dumps, (*JSON, *WORDS, *NUMBERS)),
    *("1e999", "-0.0", "1e-999", "NaN", "-Infinity", "01", "9" * 5000, "", '"', '"\\u0000"'),
    *("[" * depth + "]" * depth for depth in (200, 900, 5000)),
    '{"a":' * 1200 + "1" + "}" * 1200,
    '{"a":1,"a":2}',
)
_HOLE = "\ue000hole"


def text(rng, sound):
    """An odd text, or `sound` with a part dropped, repeated or added."""
    low, high = sorted(rng.randint(0, len(sound)) for _ in range(2))
    changed = sound[:low] + rng.choice(["", 2 * sound[low:high], rng.choice(WORDS)]) + sound[high:]
    return rng.choice([changed, changed, rng.choice(WORDS), str(rng.choice(NUMBERS))])


def document(rng, sound):
    """The JSON of `sound`, with one of its parts replaced, removed or added."""
    marked, raw = _marked(rng, sound)
    return json.dumps(marked).replace(json.dumps(_HOLE), raw)


def _marked(rng, sound):
    """A copy with a hole in it, and the JSON for the hole."""
    if not (sound and isinstance(sound, dict | list) and rng.random() < 0.9):
        return _HOLE, _instead(rng, sound)
    copy, raw = sound.copy(), rng.choice(_RAW)
    place = rng.choice(list(copy) if isinstance(copy, dict) else range(len(copy)))
    if (chance := rng.random()) < 0.1:
        del copy[place]
    elif chance < 0.15 and isinstance(copy, dict):
        copy[text(rng, place)] = _HOLE
    elif chance < 0.2 and isinstance(copy, list):
        copy.append(copy[place])
    else:
        copy[place], raw = _marked(rng, copy[place])
    return copy, raw


def _instead(rng, sound):
    """Mostly of the same type, to get past the first checks."""
    if rng.random() < 0.3:
        return rng.choice(_RAW)
    if type(sound) is int:
        return str(rng.choice([sound + 1, sound - 1, -sound, *rng.sample(NUMBERS, 3)]))
    if not isinstance(sound, str):
        return rng.choice(_RAW)
    try:
        return json.dumps(document(rng, json.loads(sound)))
    except ValueError:
        return json.dumps(text(rng, sound))
