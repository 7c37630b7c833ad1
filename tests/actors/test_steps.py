import functools
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Generic, TypeVar

import attrs
import pytest
import trio

import statesman_actors as sa
from statesman_actors.testing import settle
from tests.actors.domain import Count, Note, Poison, doing, inbox, inboxes, notes, queue_cells
from tests.living.domain import Alarm, Source, after, alarms, opened

T = TypeVar("T")


@attrs.frozen
class Take(sa.Ask[Decimal]):
    amount: int


@attrs.frozen
class Ticket:
    number: int


class Query(sa.Ask[T], Generic[T]):
    pass


@attrs.frozen
class Next(Query["list[Ticket]"]):
    pass


@attrs.frozen
class Leak(sa.Ask[int]):
    pass


till = sa.State(
    "till",
    int,
    partitioned=True,
    initial=100,
    reducers={
        Take: lambda left, c: sa.Step(left - c.amount, reply=Decimal(left - c.amount) / 100),
        Next: lambda left, _: sa.Step(left + 1, reply=[Ticket(left)]),
        Leak: lambda left, _: sa.Step(left + 1, reply=object()),
        Note: lambda left, _: left + 1,
    },
)


async def test_ask_commits_and_returns_the_reply(provider):
    async with opened(provider, till) as root:
        handle = root.handle(till, "a")
        assert await handle.ask(Take(30), metadata={"by": "ada"}) == Decimal("0.7")
        assert (handle.cached.value, dict(handle.cached.metadata)) == (70, {"by": "ada"})
        assert (await handle.dispatch(Take(1))).value == 69
        assert await handle.ask(Note("no step")) is None
        with pytest.raises(sa.ConcurrencyError):
            await handle.ask(Take(1), expected_revision=1)


async def test_concurrent_asks_each_get_their_own_reply(provider):
    replies = []

    async def take():
        replies.extend(await root.handle(till, "a").ask(Next()))

    async with opened(provider, till) as root, trio.open_nursery() as nursery:
        for _ in range(50):
            nursery.start_soon(take)
    assert sorted(ticket.number for ticket in replies) == list(range(100, 150))


async def test_a_question_is_answered_from_the_true_head_and_appends_nothing(shared):
    async with opened(shared.provider(), inbox) as one, opened(shared.provider(), inbox) as other:
        handle = one.handle(inbox, "a")
        assert await handle.ask(Count()) == 0
        assert await one.partitions(inbox) == []
        await other.handle(inbox, "a").dispatch(Note("x"))
        assert await handle.ask(Count()) == 1
        assert (await handle.dispatch(Count())).revision == 1
        assert len(await handle.history()) == 1


async def test_a_value_that_is_changed_in_place_or_only_equal_is_changed(provider):
    def append(items):
        items.append(Decimal("10.5"))
        return sa.Step(items)

    prices = sa.State("prices", list[Decimal], initial=[])
    async with opened(provider, prices) as root:
        handle = root.handle(prices)
        assert (await handle.update(append)).revision == 1
        assert (await handle.update(append)).revision == 2
        assert (await handle.update(sa.Step)).revision == 2
        rounded = await handle.update(lambda _: sa.Step([Decimal("10.50")] * 2))
        assert (rounded.revision, str(rounded.value[0])) == (3, "10.50")


async def test_a_step_with_work_appends_a_record_even_if_unchanged_values_are_skipped(provider):
    quiet = inboxes("quiet", skip_unchanged=True)
    work = doing(send=[sa.Send(inbox, "a", Note("x"))])
    quiet_work = inboxes("quieter", {Note: lambda value, _: work(value)}, skip_unchanged=True)
    async with opened(provider, inbox, quiet, quiet_work) as root:
        handle, other = root.handle(quiet, "a"), root.handle(quiet_work, "a")
        await handle.set(())
        await other.set(())
        assert (await handle.update(work)).revision == 2
        done = await root.transact([other], lambda tx: tx.dispatch(other, Note("")))
        assert done[other].revision == 2


def with_default(seen, command, ctx=None):
    return [repr(ctx)]


class Methods:
    def reduce(self, seen, command, ctx):
        return [ctx.partition, ctx.now.isoformat()]


@pytest.mark.parametrize(
    ("reducer", "gets_it"),
    [
        (lambda seen, command, ctx: [ctx.partition, ctx.now.isoformat()], True),
        (Methods().reduce, True),
        (functools.partial(Methods.reduce, None), True),
        (with_default, False),
        (lambda *arguments: [repr(arguments[2] if len(arguments) > 2 else None)], False),
    ],
)
async def test_a_reducer_gets_a_context_only_if_it_requires_one(mock_clock, reducer, gets_it):
    state = sa.State("seen", list[str], partitioned=True, initial=[], reducers={Note: reducer})
    async with opened(sa.MemoryProvider(), state) as root:
        a, b, c = (root.handle(state, name) for name in "abc")
        await a.dispatch(Note(""))
        await b.send(Note(""))
        await root.transact([c], lambda tx: tx.dispatch(c, Note("")))
        await settle(root)
        for handle in a, b, c:
            wanted = [handle.partition, root.now().isoformat()] if gets_it else ["None"]
            assert handle.cached.value == wanted


async def test_a_timer_can_send_and_skip_the_ticks_that_it_missed(provider, mock_clock):
    def tick(value, ctx):
        following = Alarm(ctx.now + timedelta(seconds=10), value.rang + 1)
        return sa.Step(following, send=[sa.Send(inbox, ctx.partition, Note("tick"))])

    alarm = alarms(tick)
    async with opened(provider, alarm, inbox) as root:
        await root.handle(alarm, "a").set(Alarm(after(root, 10)))
        mock_clock.jump(3600)
        await settle(root)
        assert await notes(root) == ("tick",)


async def test_a_timer_whose_step_changes_nothing_sends_once(provider, mock_clock):
    alarm = alarms(doing(send=[sa.Send(inbox, "a", Note("rang"))]))
    async with opened(provider, alarm, inbox) as root:
        await root.handle(alarm, "a").set(Alarm(after(root, 10)))
        for _ in range(3):
            mock_clock.jump(60)
            await settle(root)
        assert await notes(root) == ("rang",)


async def test_a_transaction_commits_the_work_of_its_steps_or_none_of_it(provider):
    relay = inboxes(
        "relay", {Note: lambda seen, c: sa.Step((*seen, c.text), send=[sa.Send(inbox, "a", c)])}
    )

    def both(tx):
        assert tx.dispatch(one, Note("1")) == ("1",)
        tx.dispatch(one, Note("2"))
        return tx.dispatch(other, Count())

    def refused(tx):
        tx.dispatch(one, Note("3"))
        tx.dispatch(other, Poison())

    async with opened(provider, inbox, relay) as root:
        one, other = root.handle(relay, "a"), root.handle(inbox, "b")
        for _ in range(2):
            done = await root.transact([one, other], both, idempotency_key="k")
        assert (done.replayed, done[one].revision, done[other].revision) == (True, 1, 0)
        with pytest.raises(ValueError, match="bad"):
            await root.transact([one, other], refused)
        await settle(root)
        assert await notes(root) == ("1", "2")


async def test_a_step_waits_for_a_load_as_any_edit_does(provider):
    source = Source(7)
    state = source.state(reducers={Count: lambda value, _: sa.Step(value, reply=value)})
    async with opened(provider, state) as root:
        assert await root.handle(state, "a").ask(Count()) == 7


async def test_a_repeated_ask_returns_the_first_reply_as_its_declared_type(storage):
    async with opened(storage.provider(), till) as root:
        handle = root.handle(till, "a")
        first = [await handle.ask(c, idempotency_key=repr(c)) for c in (Take(5), Next())]
        await handle.ask(Note(""), idempotency_key="none")
    async with opened(storage.provider(), till) as root:
        handle = root.handle(till, "a")
        again = [await handle.ask(c, idempotency_key=repr(c)) for c in (Take(5), Next())]
        assert again == first == [Decimal("0.95"), [Ticket(95)]]
        assert await handle.ask(Note(""), idempotency_key="none") is None
        assert (await handle.get()).revision == 3
        with pytest.raises(sa.IdempotencyMismatchError):
            await handle.ask(Take(6), idempotency_key=repr(Take(5)))


async def test_a_repeated_question_gets_its_first_answer(provider):
    async with opened(provider, inbox) as root:
        handle = root.handle(inbox, "a")
        assert await handle.ask(Count(), idempotency_key="k") == 0
        await handle.dispatch(Note("x"))
        assert await handle.ask(Count(), idempotency_key="k") == 0
        assert (await sa.verify(provider)).ok


async def test_a_reply_that_cannot_be_kept_refuses_only_a_keyed_ask(provider):
    async with opened(provider, till) as root:
        handle = root.handle(till, "a")
        with pytest.raises(sa.InvalidValueError, match="the reply to Leak cannot be stored"):
            await handle.ask(Leak(), idempotency_key="k")
        assert (await handle.get()).revision == 0
        assert type(await handle.ask(Leak())) is object


async def test_erasing_takes_the_reply_out_of_its_receipt(provider):
    async with opened(provider, till) as root:
        handle = root.handle(till, "a")
        await handle.ask(Take(3), idempotency_key="k")
        await handle.erase()
        with pytest.raises(sa.StateUnavailableError, match="reply is no longer kept"):
            await handle.ask(Take(3), idempotency_key="k")
        assert "0.97" not in repr(await provider.read(lambda tx: tx.scan("", None, 100)))


@attrs.frozen
class Dated:
    at: datetime


elsewhere = inboxes("elsewhere")
dated = inboxes("dated", {Dated: lambda value, _: value})


@pytest.mark.parametrize(
    ("wrong", "error", "text"),
    [
        (sa.Send(inbox, "a", Ticket(1)), TypeError, "inbox has no reducer for Ticket"),
        (sa.Send(inbox, "a", Note(1)), sa.InvalidValueError, r"message Note to app:inbox.*text"),
        (sa.Send(dated, "a", Dated("now")), sa.InvalidValueError, "cannot be stored"),
        (sa.Send(inbox, None, Note("")), ValueError, "name a partition"),
        (sa.Send(elsewhere, "a", Note("")), ValueError, "give it to open_root"),
        (sa.Send(inbox, "a", Note(""), after=-1), ValueError, "0 seconds or more"),
        (sa.Send(inbox, "a", Note(""), after=float("nan")), ValueError, "0 seconds or more"),
        (Note("bare"), TypeError, "lists Send objects"),
    ],
)
async def test_a_message_that_could_never_be_applied_refuses_the_write(wrong, error, text):
    provider, good = sa.MemoryProvider(), sa.Send(inbox, "a", Note("x"))
    async with opened(provider, inbox, dated) as root:
        handle = root.handle(inbox, "sender")
        with pytest.raises(error, match=text):
            await handle.update(lambda _: sa.Step(("changed",), send=[good, wrong]))
        assert (await handle.get()).revision == 0
        assert await queue_cells(provider) == []
