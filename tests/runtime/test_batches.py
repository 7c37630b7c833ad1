"""Loads that share one call of a batch function."""

import attrs
import pytest
import trio
from trio.testing import wait_all_tasks_blocked

import statesman_actors as sa
from statesman_actors.testing import FaultyProvider, settle
from tests.runtime.sources import begin, seen

NAMES = [f"p{index}" for index in range(200)]


class Endpoint:
    def __init__(self, answer=lambda load: load.partition.upper()):
        self.answer, self.calls = answer, []
        self.gate = None
        self.shielded = False
        self.running = self.most_running = 0

    @property
    def sizes(self):
        return [len(call) for call in self.calls]

    def state(self, max_size=100, path="users", **refresh):
        loader = sa.batched(self.fetch, max_size=max_size)
        return sa.State(path, str, partitioned=True, loader=loader, refresh=sa.Refresh(**refresh))

    async def fetch(self, loads):
        self.calls.append(sorted(load.partition for load in loads))
        self.running += 1
        self.most_running = max(self.most_running, self.running)
        try:
            with trio.CancelScope(shield=self.shielded):
                await (self.gate.wait() if self.gate is not None else trio.lowlevel.checkpoint())
        finally:
            self.running -= 1
        return {load.partition: self.answer(load) for load in loads}


@attrs.frozen
class Pair:
    left: str
    right: str = "none"


@pytest.fixture(params=["as the loader", "from another loader"])
def loader_of(request):
    """The first has one task for a call, and the second one for each load."""

    def wrapped(fetch):
        return sa.fan_in(lambda value: value, value=sa.batched(fetch))

    return sa.batched if request.param == "as the loader" else wrapped


def in_memory(*states):
    return sa.open_root("app", states, sa.MemoryProvider())


async def singly(root, state, names):
    found = {}

    async def get(name):
        found[name] = await root.handle(state, name).get()

    async with trio.open_nursery() as nursery:
        for name in names:
            nursery.start_soon(get, name)
    return found


@pytest.mark.parametrize("read", [singly, sa.Root.get_many])
@pytest.mark.parametrize(
    "refresh", [{}, {"across_processes": True}, {"repeatable": False}, {"max_concurrent": 1}]
)
async def test_200_cold_reads_make_two_calls(provider, mock_clock, read, refresh):
    source = Endpoint()
    state = source.state(**refresh)
    async with sa.open_root("app", [state], provider) as root:
        found = await read(root, state, NAMES)
        assert {name: found[name].value for name in NAMES} == {n: n.upper() for n in NAMES}
        assert source.sizes == [100, 100]
        assert root.statistics().loads == 200


@pytest.mark.parametrize("passes", range(10))
async def test_readers_whose_heads_come_later_still_fill_the_batch(mock_clock, nursery, passes):
    """The heads of 200 readers take two reads, and the second may end in any pass of the loop."""

    async def resume(pause):
        await pause.reached.wait()
        for _ in range(passes):
            await trio.lowlevel.checkpoint()
        pause.resume()

    for _ in range(5):  # Trio orders the tasks of a pass at random
        source, provider = Endpoint(), FaultyProvider(sa.MemoryProvider())
        state = source.state()
        async with sa.open_root("app", [state], provider) as root:
            await settle(root)
            nursery.start_soon(resume, provider.pause("read", skip=1))
            await singly(root, state, NAMES)
        assert source.sizes == [100, 100]


async def test_a_lone_read_waits_for_no_clock(provider, mock_clock):
    source = Endpoint()
    state = source.state()
    async with sa.open_root("app", [state], provider) as root:
        assert (await root.handle(state, "a").get()).value == "A"
        assert (await root.handle(state, "a").refresh()).revision == 2
        assert source.calls == [["a"], ["a"]]


async def test_loads_that_wait_for_a_place_fill_batches_and_do_not_time_out(
    autojump_clock, nursery
):
    sizes = []

    async def slow(loads):
        sizes.append(len(loads))
        await trio.sleep(20)
        return {load.partition: "" for load in loads}

    loader, refresh = sa.batched(slow, 10), sa.Refresh(max_concurrent=1)
    state = sa.State("s", str, partitioned=True, loader=loader, refresh=refresh)
    async with in_memory(state) as root:
        calls = [await begin(nursery, root.handle(state, name).get) for name in NAMES[:26]]
        await trio.sleep(81)
        assert sizes == [1, 10, 10, 5]
        assert {call.result.status for call in calls} == {sa.Status.READY}


async def test_each_entry_is_its_own_partitions_result(provider, mock_clock, loader_of):
    async def fetch(loads):
        return {"a": "A", "b": sa.Loaded("B", 5), "c": OSError("no"), "d": 4, "extra": "E"}

    state = sa.State("s", str, partitioned=True, loader=loader_of(fetch))
    async with sa.open_root("app", [state], provider) as root:
        found = await root.get_many(state, list("abcde"))
        assert [s.error.type if s.error else s.value for s in found.values()] == [
            *("A", "B", "OSError", "InvalidValueError", "LookupError")
        ]
        assert await root.handle(state, "extra").history() == []
        mock_clock.jump(6)
        assert [root.handle(state, n).cached.status.name for n in "ab"] == ["READY", "STALE"]


async def a_list(loads):
    return ["A"]


async def failing(loads):
    raise OSError("down")


@pytest.mark.parametrize(
    ("fetch", "text"), [(a_list, "mapping"), (failing, "down"), (lambda loads: {}, "async")]
)
async def test_a_call_that_fails_is_the_fault_of_all_its_loads(fetch, text):
    state = sa.State("s", str, partitioned=True, loader=sa.batched(fetch))
    async with in_memory(state) as root:
        found = await root.get_many(state, ["a", "b"])
        assert [text in snapshot.error.message for snapshot in found.values()] == [True, True]


@pytest.mark.parametrize("arguments", [(None,), (a_list, 0), (a_list, 1.5), (a_list, True)])
def test_bad_arguments_are_refused(arguments):
    with pytest.raises(sa.DeclarationError, match="batched"):
        sa.batched(*arguments)


async def until(condition):
    while not condition():
        await wait_all_tasks_blocked()


async def test_a_timeout_cancels_the_call(provider, mock_clock, nursery, loader_of):
    source = Endpoint()
    source.gate = trio.Event()
    state = sa.State("s", str, partitioned=True, loader=loader_of(source.fetch))
    async with sa.open_root("app", [state], provider) as root:
        call = await begin(nursery, root.get_many, state, ["a", "b"])
        await until(lambda: source.running)
        mock_clock.jump(30)
        await until(lambda: call.done)
        assert [snapshot.error.type for snapshot in call.result.values()] == ["TooSlowError"] * 2
        assert source.running == 0
        source.gate.set()
        found = await root.get_many(state, ["a", "b"], sa.Read.FRESH)
        assert ([s.value for s in found.values()], source.sizes) == (["A", "B"], [2, 2])


async def test_a_call_that_will_not_stop_holds_up_only_its_own_partitions(
    autojump_clock, nursery, loader_of
):
    source = Endpoint()
    source.gate, source.shielded = (stuck := trio.Event()), True
    state = sa.State("s", str, partitioned=True, loader=loader_of(source.fetch))
    async with in_memory(state) as root:
        found = await root.get_many(state, ["a", "b"])
        assert [snapshot.error.type for snapshot in found.values()] == ["TooSlowError"] * 2
        source.gate = None
        call = await begin(nursery, root.get_many, state, list("acd"), sa.Read.FRESH)
        assert source.calls == [["a", "b"], ["c", "d"]]
        stuck.set()
        await wait_all_tasks_blocked()
        assert (call.result["a"].value, source.calls[2:]) == ("A", [["a"]])
        assert seen(root.handle(state, "b").cached) == ("FAULTED", None)


async def test_refreshes_share_calls_and_see_their_previous_values(provider, mock_clock):
    source = Endpoint(lambda load: (load.previous.value if load.previous.has_value else "") + "x")
    loader, freshness = sa.batched(source.fetch), sa.Freshness(10, 100)
    state = sa.State("s", str, partitioned=True, loader=loader, freshness=freshness)
    async with sa.open_root("app", [state], provider) as root:
        await root.get_many(state, NAMES[:50])
        mock_clock.jump(11)
        assert {seen(s) for s in (await root.get_many(state, NAMES[:50])).values()} == {
            ("STALE", "x")
        }
        await settle(root)
        async with trio.open_nursery() as tasks:
            for name in NAMES[:50]:
                tasks.start_soon(root.handle(state, name).refresh)
        assert {seen(root.handle(state, name).cached) for name in NAMES[:50]} == {("READY", "xxx")}
        assert source.sizes == [50, 50, 50]


async def test_max_concurrent_counts_calls(provider, mock_clock, nursery):
    source = Endpoint()
    source.gate, state = trio.Event(), source.state(max_size=10, max_concurrent=3)
    async with sa.open_root("app", [state], provider) as root:
        call = await begin(nursery, root.get_many, state, NAMES)
        await until(lambda: source.running >= 3)
        assert source.sizes == [10, 10, 10]
        source.gate.set()
        await until(lambda: call.done)
        assert (source.most_running, sum(source.sizes), max(source.sizes)) == (3, 200, 10)


async def test_a_load_that_is_overtaken_before_its_call_is_left_out(nursery):
    source = Endpoint()
    source.gate, state = trio.Event(), source.state(max_concurrent=1)
    async with in_memory(state) as root:
        await begin(nursery, root.handle(state, "a").get)
        call = await begin(nursery, root.get_many, state, list("bcd"))
        await root.handle(state, "c").set("written")
        source.gate.set()
        await settle(root)
        assert source.calls == [["a"], ["b", "d"]]
        assert call.result["c"].value == "written"


async def test_a_token_that_is_set_as_its_batch_starts_is_not_spent_for_nothing(mock_clock):
    spent = {}

    def rotate(load):
        spent[load.partition] = load.previous.value
        return f"after {load.previous.value}"

    state = Endpoint(rotate).state(repeatable=False)
    async with in_memory(state) as root:
        for index, name in enumerate(NAMES):
            handle = root.handle(state, name)
            await handle.set("first")
            async with trio.open_nursery() as both:
                both.start_soon(handle.refresh)
                for _ in range(index % 20):
                    await trio.lowlevel.checkpoint()
                await handle.set("login")
            await settle(root)
            assert handle.cached.value == ("after login" if spent.get(name) == "login" else "login")
    assert set(spent.values()) == {"first", "login"}


@pytest.mark.parametrize("repeatable", [True, False])
async def test_a_deletion_wins_over_its_own_entry_alone(provider, mock_clock, nursery, repeatable):
    source = Endpoint()
    source.gate, state = trio.Event(), source.state(repeatable=repeatable)
    async with sa.open_root("app", [state], provider) as root:
        call = await begin(nursery, root.get_many, state, ["a", "b"])
        await until(lambda: source.running)
        call.scope.cancel()
        await root.handle(state, "a").delete()
        source.gate.set()
        await settle(root)
        assert [seen(root.handle(state, n).cached)[1] for n in "ab"] == [None, "B"]
        assert source.sizes == [2]


async def test_a_sensitive_batch_shows_no_secret(provider, caplog):
    source = Endpoint(lambda load: "hunter2" if load.partition == "a" else OSError("hunter2"))
    state = sa.State("s", str, partitioned=True, loader=sa.batched(source.fetch), sensitive=True)
    async with sa.open_root("app", [state], provider) as root:
        found = await root.get_many(state, ["a", "b"])
        assert (found["a"].value, found["b"].error.type) == ("hunter2", "OSError")
        assert "hunter2" not in f"{found} {await root.health()} {caplog.text}"


async def test_closing_waits_for_a_call_that_cannot_be_repeated(nursery):
    source, provider = Endpoint(), sa.MemoryProvider()
    source.gate, state = trio.Event(), source.state(repeatable=False)

    async def answer_later():
        await wait_all_tasks_blocked()
        source.gate.set()

    async with sa.open_root("app", [state], provider) as root:
        await begin(nursery, root.get_many, state, ["a", "b"])
        nursery.start_soon(answer_later)
    async with sa.open_root("app", [state], provider) as root:
        assert [s.value for s in (await root.get_many(state, ["a", "b"])).values()] == ["A", "B"]
    assert source.sizes == [2]


async def test_late_values_that_cannot_be_repeated_are_all_stored(autojump_clock):
    source = Endpoint()
    source.gate, source.shielded, state = trio.Event(), True, source.state(repeatable=False)
    async with in_memory(state) as root:
        found = await root.get_many(state, ["a", "b"])
        source.gate.set()
        await settle(root)
        assert [snapshot.error.type for snapshot in found.values()] == ["TooSlowError"] * 2
        assert [(await root.handle(state, name).get()).value for name in "ab"] == ["A", "B"]
        assert source.sizes == [2]


async def test_a_caller_who_leaves_and_a_write_that_overtakes_touch_no_other_load(nursery):
    source = Endpoint()
    source.gate, state = trio.Event(), source.state()
    async with in_memory(state) as root:
        call = await begin(nursery, root.get_many, state, list("abc"))
        call.scope.cancel()
        await root.handle(state, "a").set("written")
        await root.handle(state, "b").invalidate()
        source.gate.set()
        await settle(root)
        assert (await root.handle(state, "a").get()).value == "written"
        assert (await root.handle(state, "c").get()).value == "C"
        assert source.calls[0] == ["a", "b", "c"]
        assert not any("c" in call for call in source.calls[1:])


async def test_closing_cancels_the_call(nursery):
    source = Endpoint()
    source.gate, state = trio.Event(), source.state(max_size=2, max_concurrent=1)
    async with in_memory(state) as root:
        call = await begin(nursery, root.get_many, state, list("abcde"))
    await wait_all_tasks_blocked()
    assert isinstance(call.error, trio.ClosedResourceError)
    assert (source.sizes, source.running) == ([2], 0)


async def test_states_and_roots_that_share_a_loader_share_no_call():
    source = Endpoint()
    one = source.state()
    two = sa.State("two", str, partitioned=True, loader=one.loader)
    async with in_memory(one, two) as root, in_memory(one) as other, trio.open_nursery() as tasks:
        tasks.start_soon(root.get_many, one, ["a", "b"])
        tasks.start_soon(root.get_many, two, ["a", "c"])
        tasks.start_soon(other.get_many, one, ["a", "d"])
    assert sorted(source.calls) == [["a", "b"], ["a", "c"], ["a", "d"]]


async def test_a_batch_may_read_other_partitions_but_not_its_own(mock_clock):
    calls = []

    async def fetch(loads):
        names = sorted(load.partition for load in loads)
        calls.append(names)
        parents = await loads[0].root.get_many(state, [n[:-1] for n in names if n[:-1]])
        return {n: parents[n[:-1]].value + "." if n[:-1] else n for n in names}

    refresh = sa.Refresh(max_concurrent=1)
    state = sa.State("s", str, partitioned=True, loader=sa.batched(fetch), refresh=refresh)
    async with in_memory(state) as root:
        found = await root.get_many(state, ["a1", "b1"])
        assert [snapshot.value for snapshot in found.values()] == ["a.", "b."]
        assert calls == [["a1", "b1"], ["a", "b"]]
        found = await root.get_many(state, ["c", "c1"])
        assert found["c1"].error.type == "LoaderCycleError"


@pytest.mark.parametrize("max_concurrent", [None, 1])
async def test_the_batched_fields_of_a_fan_in_each_share_calls(
    provider, mock_clock, max_concurrent
):
    left, right = Endpoint(), Endpoint(lambda load: OSError() if load.partition == "p0" else "R")
    loader = sa.fan_in(
        Pair, left=sa.batched(left.fetch), right=sa.optional(sa.batched(right.fetch))
    )
    refresh = sa.Refresh(max_concurrent=max_concurrent)
    state = sa.State("s", Pair, partitioned=True, loader=loader, refresh=refresh)
    async with sa.open_root("app", [state], provider) as root:
        found = await singly(root, state, NAMES)
        assert left.sizes == right.sizes == [100, 100]
        assert seen(found["p0"]) == ("FAULTED", Pair("P0"))
        assert seen(found["p1"]) == ("READY", Pair("P1", "R"))


async def test_a_plain_field_keeps_its_bound_and_its_failure_spares_the_batch(nursery):
    left, gate, started = Endpoint(), trio.Event(), []
    left.gate = trio.Event()

    async def right(load):
        started.append(load.partition)
        await gate.wait()
        return "R" if load.partition != "a" else 1 / 0

    loader = sa.fan_in(Pair, left=sa.batched(left.fetch), right=right)
    refresh = sa.Refresh(max_concurrent=2)
    state = sa.State("s", Pair, partitioned=True, loader=loader, refresh=refresh)
    async with in_memory(state) as root:
        calls = [await begin(nursery, root.get_many, state, names) for names in (["a", "b"], ["c"])]
        assert sorted(started) == ["a", "b"]
        gate.set()
        await wait_all_tasks_blocked()
        assert root.handle(state, "a").cached.error.type == "ZeroDivisionError"
        left.gate.set()
        await wait_all_tasks_blocked()
        assert calls[0].result["b"].value == Pair("B", "R")


async def test_two_roots_with_leases_load_each_partition_once(shared):
    source = Endpoint()
    state = source.state(across_processes=True)
    async with (
        sa.open_root("app", [state], shared.provider()) as one,
        sa.open_root("app", [state], shared.provider()) as two,
        trio.open_nursery() as tasks,
    ):
        tasks.start_soon(one.get_many, state, NAMES[:60])
        tasks.start_soon(two.get_many, state, NAMES[30:90])
    assert sorted(name for call in source.calls for name in call) == sorted(NAMES[:90])
