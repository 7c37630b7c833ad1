"""A real primary and standby: promotions that lose nothing, and ones that rewind the log."""

import contextlib
import itertools
import logging

import pytest
import trio

import statesman_actors as sa
from statesman_actors._ledger import lookup
from statesman_actors.providers.postgres import limits
from tests.postgres_cluster import Cluster, sql
from tests.processes.test_postgres_outages import Load, until, until_more
from tests.providers.postgres_proxy import Proxy

note = sa.State("note", str, partitioned=True)
blocking = trio.to_thread.run_sync

WAITS_FOR_STANDBY = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'"


@contextlib.contextmanager
def replicated():
    settings = {
        "durable": False,
        "autovacuum": "off",
        "client_min_messages": "error",  # which would hide the warning of an interrupted wait
    }
    with (
        Cluster(synchronous_standby_names="*", **settings) as primary,
        Cluster(standby_of=primary, synchronous_standby_names="", **settings) as standby,
    ):
        yield primary, standby


@pytest.fixture
def pair(postgres_installed):
    """A primary and its synchronous standby."""
    with replicated() as clusters:
        yield clusters


def opened(url, **options):
    return sa.open_root("app", [note], sa.PostgresProvider(url, **options))


async def stored(url):
    async with opened(url, read_only=True) as root, root.feed(note) as feed:
        [(end,)] = sql(url, "SELECT position FROM statesman_namespaces")
        return [(await anext(feed)).current.value for _ in range(end)]


async def until_a_commit_waits(primary):
    await until(lambda: sql(primary.url, f"SELECT pid {WAITS_FOR_STANDBY}"))


def interrupt(primary, how):
    if how in ("cancel", "terminate"):
        sql(primary.url, f"SELECT pg_{how}_backend(pid) {WAITS_FOR_STANDBY}")
    else:
        primary.restart(how)


class Audience:
    """A root and a follower. Each has a feed and a watch, and the root has a consumer."""

    def __init__(self):
        self.seen = {"feed": [], "follower's feed": [], "consumer": []}
        self.errors = {}

    @contextlib.asynccontextmanager
    async def attending(self, url):
        async with (
            opened(url) as self.root,
            opened(url, read_only=True) as self.follower,
            trio.open_nursery() as nursery,
        ):
            for whose, root in ("", self.root), ("follower's ", self.follower):
                nursery.start_soon(self._noting_errors, f"{whose}feed", self._feed, root)
                nursery.start_soon(self._noting_errors, f"{whose}watch", self._watch, root)
            nursery.start_soon(self._noting_errors, "consumer", self._consume, self.root)
            yield self
            nursery.cancel_scope.cancel()

    async def until_all_have_seen(self, value):
        await until(lambda: self.errors or all(value in seen for seen in self.seen.values()))
        assert self.errors == {}

    async def _noting_errors(self, name, subscribe, root):
        try:
            await subscribe(name, root)
        except sa.ProviderError as error:
            self.errors[name] = error

    async def _feed(self, name, root):
        async with root.feed(note) as feed:
            async for change in feed:
                self.seen[name].append(change.current.value)

    async def _watch(self, name, root):
        async with root.handle(note, "a").watch() as watch:
            async for _ in watch:
                pass

    async def _consume(self, name, root):
        await root.consume(name, lambda change: self.seen[name].append(change.current.value), note)


def alarms(caplog):
    errors = [record for record in caplog.records if record.levelno >= logging.ERROR]
    return [record for record in errors if "rewound" in record.getMessage()]


@pytest.mark.parametrize("how", ["cancel", "terminate", "fast", "immediate"])
async def test_a_commit_that_the_standby_lacks_is_never_acknowledged(pair, monkeypatch, how):
    async def write():
        with pytest.raises(sa.CommitUnknownError):
            await root.handle(note, "a").set("unreplicated")

    primary, standby = pair
    async with opened(primary.url) as root:
        await root.handle(note, "a").set("replicated")
        standby.stop()
        async with trio.open_nursery() as nursery:
            nursery.start_soon(write)
            await until_a_commit_waits(primary)
            monkeypatch.setattr(limits, "SILENCE", 0.3)
            monkeypatch.setattr(lookup, "PATIENCE", 0.5)
            interrupt(primary, how)  # it holds the loop, so the look-up meets a running server
        assert await stored(primary.url) == ["replicated", "unreplicated"]
    primary.stop("immediate")
    standby.start()
    standby.promote()
    assert await stored(standby.url) == ["replicated"]


async def test_a_receipt_that_the_standby_lacks_is_not_replayed_until_it_has_it(pair, monkeypatch):
    async def write():
        returned.append(await root.handle(note, "a").set("paid", idempotency_key="k"))

    async def write_in_vain():
        with pytest.raises(sa.CommitUnknownError):
            await write()

    (primary, standby), returned = pair, []
    async with opened(primary.url) as root:
        standby.stop()
        with monkeypatch.context() as patch:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(write_in_vain)
                await until_a_commit_waits(primary)
                patch.setattr(limits, "SILENCE", 0.3)
                patch.setattr(lookup, "PATIENCE", 0)
                interrupt(primary, "cancel")
        primary.restart()  # which ends the wait of the abandoned look-up
        async with trio.open_nursery() as nursery:
            nursery.start_soon(write)
            await until(lambda: returned or sql(primary.url, f"SELECT pid {WAITS_FOR_STANDBY}"))
            assert returned == []
            await blocking(standby.start)
    assert returned[0].revision == 1
    primary.stop("immediate")
    standby.promote()
    assert await stored(standby.url) == ["paid"]


async def test_an_interrupted_commit_returns_once_the_standby_has_it(pair):
    primary, standby = pair
    async with opened(primary.url) as root:
        standby.stop()
        async with trio.open_nursery() as nursery:
            nursery.start_soon(root.handle(note, "a").set, "late")
            await until_a_commit_waits(primary)
            interrupt(primary, "cancel")
            await until(lambda: sql(primary.url, "SELECT id FROM statesman_records"))
            await until_a_commit_waits(primary)
            await blocking(standby.start)
    primary.stop("immediate")
    standby.promote()
    assert await stored(standby.url) == ["late"]


async def test_a_restart_and_a_failover_under_load_lose_nothing_and_raise_no_alarm(pair, caplog):
    (primary, standby), load = pair, Load()
    hosts = f"127.0.0.1:{standby.port},127.0.0.1:{primary.port}"
    url = f"postgresql://statesman:{primary.password}@{hosts}/postgres"
    async with Audience().attending(url) as audience, opened(url) as other:
        async with trio.open_nursery() as writers:
            for root, partition in itertools.product([audience.root, other], "abc"):
                writers.start_soon(load.write, root.handle(note, partition))
            await until_more(load.returned, 50)
            await blocking(primary.restart)
            await until_more(load.returned, 50)
            await blocking(primary.stop, "immediate")
            await blocking(standby.promote)
            await until_more(load.returned, 50)
            load.stopping = True
        await other.handle(note, "end").set("end")
        await audience.until_all_have_seen("end")
        assert (await audience.root.health()).ok
        assert (await audience.follower.health()).ok
    values = await stored(standby.url)
    assert len(set(values)) == len(values)
    assert set(values) - set(load.unknown) == {*load.returned, "end"}
    assert audience.seen["feed"] == audience.seen["follower's feed"] == values
    assert list(dict.fromkeys(audience.seen["consumer"])) == values
    assert alarms(caplog) == []


async def test_a_standby_is_read_only_by_those_who_ask_for_it(postgres_installed, monkeypatch):
    with Cluster(durable=False) as primary:
        async with opened(primary.url) as root:
            await root.handle(note, "a").set("x")
        with Cluster(durable=False, standby_of=primary) as standby:
            with pytest.raises(sa.ProviderError, match=r"hot standby.*target_session_attrs=any"):
                await stored(standby.url)
            assert await stored(f"{standby.url}?target_session_attrs=any") == ["x"]
            monkeypatch.setenv("PGTARGETSESSIONATTRS", "any")
            assert await stored(standby.url) == ["x"]


class RestoredFolder:
    def __init__(self, stack):
        self.first = self.last = stack.enter_context(Cluster(durable=False))
        self.stop_copying, self.go_back = self.first.back_up, self.first.restore


class LaggingStandby:
    def __init__(self, stack):
        self.first, self.last = stack.enter_context(replicated())

    def stop_copying(self):
        sql(self.first.url, "ALTER SYSTEM SET synchronous_standby_names = ''")
        sql(self.first.url, "SELECT pg_reload_conf()")
        self.last.stop()

    def go_back(self):
        self.first.stop("immediate")
        self.last.start()
        self.last.promote()


@pytest.mark.parametrize("regrown", [[], ["b1"], ["b1", "b2", "b3"]], ids=len)
@pytest.mark.parametrize("scenario", [RestoredFolder, LaggingStandby])
async def test_all_who_saw_a_lost_commit_say_so_and_refuse(
    postgres_installed, caplog, scenario, regrown
):
    with contextlib.ExitStack() as stack:
        servers = scenario(stack)
        proxy = stack.enter_context(Proxy(servers.first.url))
        async with Audience().attending(proxy.url) as audience:
            roots = audience.root, audience.follower
            handle, _ = handles = [root.handle(note, "a") for root in roots]
            await handle.set("kept")
            await audience.until_all_have_seen("kept")
            await blocking(servers.stop_copying)
            await handle.set("lost")
            await audience.until_all_have_seen("lost")

            proxy.refusing = True  # so that the log has grown again before they see it
            proxy.cut_all()
            await blocking(servers.go_back)
            async with opened(servers.last.url) as newcomer:
                for value in regrown:
                    await newcomer.handle(note, "a").set(value)
            proxy.lead_to(servers.last.url)
            proxy.refusing = False

            with pytest.raises(sa.ProviderError, match="rewound"):
                await handle.update(lambda value: f"built on {value}")
            await until(lambda: len(audience.errors) == 5)
            assert all("rewound" in str(error) for error in audience.errors.values())
            for root, handle in zip(roots, handles, strict=True):
                for read in handle.get, handle.history:
                    with pytest.raises(sa.ProviderError, match="rewound"):
                        await read()
                health = await root.health()
                assert not health.ok
                assert "rewound" in [problem.kind for problem in health.problems]
        assert all(seen == ["kept", "lost"] for seen in audience.seen.values())
        assert len(alarms(caplog)) >= 2
        assert await stored(servers.last.url) == ["kept", *regrown]
        async with opened(proxy.url) as root:
            assert (await root.handle(note, "a").set("again")).revision == len(regrown) + 2
            assert (await root.health()).ok
