"""Each error, as the package really raises it: it names its subject, and it pickles."""

import pickle

import pytest

import statesman_actors as sa
from statesman_actors.testing import FaultyProvider
from tests.runtime.sources import opened

COUNT = sa.State("bank/count", int, partitioned=True)
ADDRESS = "app:bank/count['ada']"


def on(path, state=COUNT, **options):
    return opened(state, sa.SQLiteProvider(path, **options), "ada")


async def declaration(path):
    sa.State("bank/count", int, initial="one")


async def invalid_value(path):
    async with on(path) as (_, handle):
        await handle.set("one")


async def schema(path):
    async with on(path) as (_, handle):
        await handle.set(1)
    async with on(path, sa.State("bank/count", str, partitioned=True)) as (_, handle):
        await handle.get()


async def unavailable(path):
    class Unpicklable(Exception):
        pass

    async def load(context):
        raise Unpicklable("down")

    async with on(path, sa.State("bank/count", int, partitioned=True, loader=load)) as (_, handle):
        await handle.get(sa.Read.FRESH)


async def concurrency(path):
    async with on(path) as (_, handle):
        await handle.set(1, expected_revision=3)


async def cycle(path):
    async def load(context):
        return (await context.root.handle(state, "ada").get()).value

    state = sa.State("bank/count", int, partitioned=True, loader=load)
    async with on(path, state) as (_, handle):
        try:
            await handle.get(sa.Read.FRESH)
        except sa.StateUnavailableError as error:
            raise error.__cause__ from None


async def mismatch(path):
    async with on(path) as (_, handle):
        for value in (1, 2):
            await handle.set(value, idempotency_key="key")


async def not_retained(path):
    async with on(path, retention=sa.Retention(positions=1)) as (_, handle):
        for value in range(5):
            await handle.set(value)
        await handle.as_of(position=1)


async def read_only(path):
    async with on(path), on(path, read_only=True) as (_, handle):
        await handle.set(1)


async def writer_changed(path):
    async with on(path, single_writer=True) as (_, handle), on(path, single_writer=True):
        await handle.set(1)


async def failed_write(path):
    faulty = FaultyProvider(sa.SQLiteProvider(path))
    async with opened(COUNT, faulty, "ada") as (_, handle):
        faulty.fail("write")
        await handle.set(1)


async def failed_read(path):
    faulty = FaultyProvider(sa.SQLiteProvider(path))
    async with opened(COUNT, faulty, "ada") as (_, handle):
        faulty.fail("read")
        await handle.get()


async def commit_unknown(path):
    faulty = FaultyProvider(sa.SQLiteProvider(path))
    async with opened(COUNT, faulty, "ada") as (_, handle):
        faulty.lose_answer()
        faulty.fail("write", times=None)
        await handle.set(1)


CASES = [
    (sa.DeclarationError, declaration, "bank/count"),
    (sa.InvalidValueError, invalid_value, ADDRESS),
    (sa.SchemaError, schema, ADDRESS),
    (sa.StateUnavailableError, unavailable, ADDRESS),
    (sa.ConcurrencyError, concurrency, ADDRESS),
    (sa.LoaderCycleError, cycle, ADDRESS),
    (sa.IdempotencyMismatchError, mismatch, ADDRESS),
    (sa.HistoryNotRetainedError, not_retained, ADDRESS),
    (sa.ReadOnlyError, read_only, ADDRESS),
    (sa.WriterChangedError, writer_changed, ADDRESS),
    (sa.ProviderError, failed_write, ADDRESS),
    (sa.ProviderError, failed_read, ADDRESS),
    (sa.CommitUnknownError, commit_unknown, ADDRESS),
]


def test_every_public_error_has_a_case_and_the_common_base():
    public = {getattr(sa, name) for name in sa.__all__ if name.endswith("Error")}
    assert public == {kind for kind, _, _ in CASES} | {sa.StatesmanError}
    assert all(issubclass(kind, sa.StatesmanError) for kind in public)


@pytest.mark.parametrize(("kind", "provoke", "subject"), CASES, ids=[c[1].__name__ for c in CASES])
async def test_an_error_pickles_whole_and_names_its_subject(
    tmp_path, autojump_clock, kind, provoke, subject
):
    with pytest.raises(kind) as caught:
        await provoke(tmp_path / "ledger.db")
    error = caught.value
    error.add_note("seen by a caller")
    copy = pickle.loads(pickle.dumps(error))
    assert (type(copy), str(copy), vars(copy)) == (kind, str(error), vars(error))
    assert subject in str(error)
