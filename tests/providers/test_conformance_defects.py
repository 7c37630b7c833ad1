"""The suite can fail: a sound provider with one defect fails the case named for it."""

import inspect
import subprocess
import sys

import pytest

import statesman_actors as sa
from statesman_actors.providers import Provider, Writer
from statesman_actors.testing import ProviderConformance

BOUNDED, SINGLE = {"retention": sa.Retention(revisions=3)}, {"single_writer": True}


class Sound(Provider):
    """A method `tx_NAME(tx, …)` stands in for the primitive `NAME`."""

    def __init__(self, inner):
        super().__init__()
        self.inner, self.capabilities = inner, inner.capabilities

    async def open(self):
        await self.inner.open()

    async def close(self):
        await self.inner.close()

    async def read(self, work):
        return await self.inner.read(lambda tx: work(Altered(self, tx)))

    async def write(self, work):
        return await self.inner.write(lambda tx: work(Altered(self, tx)))


class Altered:
    def __init__(self, provider, tx):
        self.provider, self.tx = provider, tx

    def __getattr__(self, name):
        defect = getattr(self.provider, f"tx_{name}", None)
        return (lambda *args: defect(self.tx, *args)) if defect else getattr(self.tx, name)


class IgnoresTheWriteCondition(Sound):
    def tx_heads(self, tx, known):
        return [] if isinstance(tx, Writer) else tx.heads(known)


class ReusesARevision(Sound):
    def tx_append(self, tx, records):
        tx.append([record for record in records if record.value is not None])


class LetsPositionsGoBack(Sound):
    async def open(self):
        await super().open()
        await self.inner.write(lambda tx: tx.set_tip(tx.tip()._replace(position=0)))


class AppliesHalfACommit(Sound):
    def tx_append(self, tx, records):
        tx.append(records[: (len(records) + 1) // 2])


class AnswersAsOfWithTheHead(Sound):
    def tx_locate(self, tx, field, limits):
        return tx.locate(field, [(address, 2**60) for address, _ in limits])


class AnswersOutsideItsWindow(Sound):
    def tx_cells(self, tx, keys):
        return tx.cells([key for key in keys if key != "retention" or isinstance(tx, Writer)])


class PrunesAHead(Sound):
    def tx_trim(self, tx, first_kept):
        return tx.trim([(address, revision + 1) for address, revision in first_kept])


class NeverPrunes(Sound):
    def tx_trim(self, tx, first_kept):
        return 0


class ChecksNoToken(Sound):
    claim = None

    def tx_set_tip(self, tx, tip):
        self.claim = {"token": tip.token, "claimed": tip.claimed}
        tx.set_tip(tip)

    def tx_tip(self, tx):
        return tx.tip()._replace(**self.claim) if self.claim else tx.tip()


class ChecksTheTokenOutsideTheTransaction(Sound):
    async def write(self, work):
        tip = await self.inner.read(lambda tx: tx.tip())
        self.claim = {"token": tip.token, "claimed": tip.claimed}
        return await super().write(work)

    def tx_tip(self, tx):
        return tx.tip()._replace(**self.claim) if isinstance(tx, Writer) else tx.tip()


class ErasesNothing(Sound):
    def tx_blank(self, tx, address):
        pass


DEFECTS = [
    (IgnoresTheWriteCondition, {}, "heads_reports_just_the_revisions_that_differ"),
    (ReusesARevision, {}, "revisions_are_never_reused"),
    (LetsPositionsGoBack, {}, "positions_rise_across_roots_and_restarts"),
    (AppliesHalfACommit, {}, "a_transaction_is_stored_whole"),
    (AnswersAsOfWithTheHead, {}, "as_of_is_exact_if_claimed_and_else_refused"),
    (AnswersOutsideItsWindow, BOUNDED, "as_of_stops_where_the_window_does"),
    (PrunesAHead, {}, "pruning_keeps_every_head"),
    (NeverPrunes, BOUNDED, "pruning_keeps_just_the_declared_retention"),
    (ChecksNoToken, SINGLE, "a_new_opener_displaces_just_a_single_writer"),
    (ChecksTheTokenOutsideTheTransaction, SINGLE, "the_token_is_checked_under_the_write_lock"),
    (ErasesNothing, {}, "erase_leaves_nothing_of_a_value"),
]


def run(name, provider, second_handle):
    case = getattr(ProviderConformance(), f"test_{name}")
    fixtures = {"provider": provider, "second_handle": second_handle}
    case(**{wanted: fixtures[wanted] for wanted in inspect.signature(case).parameters})


@pytest.mark.parametrize(("defect", "options", "name"), DEFECTS)
def test_a_defect_fails_its_case_and_a_sound_wrapper_passes(tmp_path, defect, options, name):
    def handles(wrapper):
        return [wrapper(sa.SQLiteProvider(tmp_path / wrapper.__name__, **options)) for _ in "ab"]

    run(name, *handles(Sound))
    with pytest.raises((AssertionError, pytest.fail.Exception, sa.ProviderError)):
        run(name, *handles(defect))


@pytest.mark.parametrize("options", [{}, SINGLE])
def test_contention_fails_without_a_second_handle(tmp_path, options):
    with pytest.raises(pytest.fail.Exception, match="second_handle"):
        run(DEFECTS[-2][2], sa.SQLiteProvider(tmp_path / "a", **options), None)


def test_a_second_handle_on_other_storage_fails(tmp_path):
    handles = [sa.SQLiteProvider(tmp_path / name) for name in "ab"]
    with pytest.raises(AssertionError):
        run("the_second_handle_reaches_the_same_storage", *handles)


def test_the_other_testing_helpers_need_no_pytest():
    code = "import sys; sys.modules['pytest'] = None; from statesman_actors.testing import settle"
    subprocess.run([sys.executable, "-c", code], check=True)
