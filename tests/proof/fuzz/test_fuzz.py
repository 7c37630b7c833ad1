"""A short run of each fuzzer, and proof that it can fail."""

import contextlib

import pytest

import statesman_actors as sa
from statesman_actors._admin import backup, export_format
from statesman_actors._model import keys
from statesman_actors.web import app, mending, records
from statesman_actors.web.asking import Ask
from tests.proof.fuzz import exports, requests
from tests.proof.fuzz.running import fuzz, in_memory


def test_the_samples_have_both_formats_and_every_kind_of_row():
    old, new = exports.prepare()
    assert [sample.documents[0]["version"] for sample in (old, new)] == [1, 2]
    cells = {kind for name, kind in vars(keys).items() if name.isupper()}
    assert set(new.by_kind) >= {*cells, *sa.Operation} - {keys.SEPARATOR, keys.SCRATCH}
    fields = {field for row in new.documents for field in row}
    assert fields >= set(export_format.RecordLine.__struct_fields__)


def test_an_export_is_refused_or_gives_a_sound_ledger():
    counts = fuzz("exports", 0, in_memory) + fuzz("exports", 1, in_memory)
    assert min(counts["refused"], counts["restored"]) > 20


def test_a_reader_that_skips_the_ledgers_rules_is_noticed(monkeypatch):
    monkeypatch.setattr(backup, "_problems", lambda audit, page: ())
    monkeypatch.setattr(backup, "drop_wrong_entries", lambda tx, check: [])
    with pytest.raises(AssertionError, match="verify rejects"):
        fuzz("exports", 0, in_memory)


def test_a_request_is_answered_within_its_access_or_refused(shared):
    assert {*app._READS, *app._ACTIONS} < set(requests.ROUTES)
    counts = fuzz("requests", 0, lambda: contextlib.nullcontext(shared))
    assert min(counts[status] for status in (200, 400, 403, 404)) > 10


async def _writing(ask):
    return await mending.invalidate(ask._replace(given={"state": "shop/price"}))


@pytest.mark.parametrize(
    ("plant", "complaint"),
    [
        (lambda patch: patch.setattr(records, "allowed", lambda _, shown, __: shown), "above the"),
        (lambda patch: patch.setitem(app._READS, "api/states", _writing), "wrote or loaded"),
        (lambda patch: patch.setattr(Ask, "limit", _unchecked_limit), "no clear cause"),
    ],
    ids=["a value at every level", "a GET that writes", "an unchecked number"],
)
def test_a_broken_inspector_is_noticed(monkeypatch, plant, complaint):
    plant(monkeypatch)
    with pytest.raises(AssertionError, match=complaint):
        fuzz("requests", 0, in_memory)


def _unchecked_limit(ask, default=100):
    return max(1, min(500, int(ask.given.get("limit", default))))
