"""A root for threads."""

import asyncio
import contextlib
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import trio

import statesman_actors as sa
from statesman_actors.testing import FaultyProvider, settle
from tests.living.domain import Add, Overdraft, account
from tests.runtime.calls import CALLS, doubled, tagged, tally
from tests.runtime.writers import STATES
from tests.threads import leaving_no_thread


@contextlib.contextmanager
def opened(provider, *states, **options):
    with leaving_no_thread(), sa.open_portal("app", states, provider, **options) as portal:
        yield portal


@pytest.mark.parametrize("name", CALLS)
def test_every_call_works_and_is_refused_without_the_portal(name):
    async def call():
        await CALLS[name](portal.root, handle)

    with opened(sa.MemoryProvider(), tally, tagged, doubled, *STATES) as portal:
        handle = portal.root.handle(tally, "a")
        portal.call(handle.set, 1, idempotency_key="first")
        for run in (lambda: trio.run(call), lambda: asyncio.run(call())):
            with pytest.raises(RuntimeError, match=r"Use portal\.call"):
                run()
        assert portal.call(handle.get).revision == 1
        portal.call(call)
    with pytest.raises(trio.ClosedResourceError):
        portal.call(call)


def test_threads_that_race_for_new_handles_lose_no_update(provider):
    def work(_):
        for number in range(300):
            handle = portal.root.handle(account, str(number))
            handles.append(handle)
            if number % 10 == 0:
                portal.call(handle.dispatch, Add(1))
                assert handle.cached.value >= 1 and portal.root.statistics().commits

    handles = []
    with opened(provider, account, max_active=4) as portal, ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))
        assert len(set(handles)) == 300
        assert [found.value for found in portal.call(portal.root.scan, account)] == [8] * 30


def test_errors_come_out_as_themselves(provider):
    (faulty := FaultyProvider(provider)).fail("open")
    with pytest.raises(sa.ProviderError), opened(faulty, account):
        pass
    with pytest.raises(TypeError, match="expected a provider"), opened(None, account):
        pass
    with pytest.raises(Overdraft), opened(faulty, account) as portal:
        handle = portal.root.handle(account, "a")
        with pytest.raises(TypeError, match=r"write portal\.call\(handle\.set, 1\)"):
            portal.call(pending := handle.set(1))
        pending.close()
        portal.call(handle.dispatch, Add(-1))


def test_loaders_run_in_trio_and_may_not_block_it():
    async def load(context):
        await trio.sleep(0)
        return portal.call(context.root.handle(account, "a").get).value

    state = sa.State("state", int, loader=load)
    with opened(sa.MemoryProvider(), state, account) as portal:
        assert "would block" in portal.call(portal.root.handle(state).get).error.message
        portal.call(settle, portal.root)


def test_iterating_ends_with_its_generator_or_with_the_portal(provider):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()
        with opened(provider, account) as portal:
            handle = portal.root.handle(account, "a")
            for snapshot in portal.iterate(handle.watch()):
                if portal.call(handle.dispatch, Add(1)).value == 3:
                    assert snapshot.value == 2
                    break
            portal.call(settle, portal.root)
            assert portal.root.statistics().subscribers == 0
            changes = portal.iterate(handle.feed())
            assert [next(changes).current.value for _ in range(3)] == [1, 2, 3]
            rest = pool.submit(list, changes)
        assert rest.result() == []


def test_closing_ends_the_calls_that_wait():
    async def wait():
        waiting.set()
        await trio.sleep_forever()

    waiting = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()
        with opened(sa.MemoryProvider(), account) as portal:
            call = pool.submit(portal.call, wait)
            waiting.wait()
        assert isinstance(call.exception(), trio.ClosedResourceError)


def test_another_loop_may_back_up_its_database(shared):
    with opened(provider := shared.provider(), account):
        assert trio.run(sa.verify, provider).ok


def test_its_provider_is_refused_to_another_loop():
    with opened(provider := sa.MemoryProvider(), account) as portal:
        with pytest.raises(RuntimeError, match="in use by another thread"):
            trio.run(sa.verify, provider)
        assert portal.call(sa.verify, provider).ok


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_is_refused_and_does_not_hang():
    with opened(sa.MemoryProvider(), account) as portal:
        handle = portal.root.handle(account, "a")
        if not (child := os.fork()):
            try:
                portal.call(handle.get)
            except sa.ProviderError:
                os._exit(0)
            finally:
                os._exit(1)
        assert os.waitpid(child, 0)[1] == 0


def test_a_thread_may_resume_a_paused_write():
    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()
        with opened(faulty := FaultyProvider(sa.MemoryProvider()), account) as portal:
            pause = faulty.pause("write", after=True)
            write = pool.submit(portal.call, portal.root.handle(account, "a").set, 1)
            portal.call(pause.reached.wait)
            pause.resume()
            assert write.result().value == 1
        faulty.heal()


def test_dropping_an_iterator_does_not_wait_for_the_portal():
    """The garbage collector may do so in a thread that holds a lock, such as the one of logging."""

    async def need_the_lock():
        asking.set()
        return lock.acquire(timeout=10)

    lock, asking = threading.Lock(), threading.Event()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()
        with opened(sa.MemoryProvider(), account) as portal:
            next(changes := portal.iterate(portal.root.handle(account, "a").watch()))
            with lock:
                call = pool.submit(portal.call, need_the_lock)
                asking.wait()
                del changes
            assert call.result()


def test_closing_amid_calls_stores_exactly_the_writes_that_returned(storage):
    def write():
        with contextlib.suppress(trio.ClosedResourceError):
            while True:
                returned.append(portal.call(handle.dispatch, Add(1)))
                if len(returned) >= 20:
                    busy.set()

    def follow():
        with contextlib.suppress(trio.ClosedResourceError):
            while True:
                next(portal.iterate(handle.watch()), None)

    returned, busy = [], threading.Event()
    with (
        ThreadPoolExecutor(8) as pool,
        sa.open_portal("app", [account], storage.provider()) as portal,
    ):
        handle = portal.root.handle(account, "a")
        running = [pool.submit(work) for work in [write] * 6 + [follow] * 2]
        busy.wait()
    assert [each.exception() for each in running] == [None] * 8
    with opened(storage.provider(), account) as portal:
        assert portal.call(portal.root.handle(account, "a").get).value == len(returned)
