"""Each capability is honoured where it is claimed, and refused where it is not."""

from collections.abc import Sequence

import attrs
import pytest

from ..._model.declarations import State
from ..._model.errors import DeclarationError, HistoryNotRetainedError
from ..._model.policies import Capabilities, Retention
from ..._model.records import Operation
from ..._model.snapshots import Snapshot
from ..._model.status import Status
from ..._runtime.handle import Handle
from ..._runtime.opening import open_root
from ...providers import Provider
from .harness import case, jump

TEXT: State[str] = State("text", str)

_MOST_RECORDS, _MOST_BYTES, _LEAST_SECONDS = 1000, 2**23, 60


async def _overflow(handle: Handle[str], retention: Retention) -> list[Snapshot[str]]:
    """Write until the first records are past every limit that counts records or bytes."""
    count = max(retention.revisions or 0, retention.positions or 0, 5)
    size = retention.payload_bytes or 0
    if count > _MOST_RECORDS or size > _MOST_BYTES or 0 < (retention.seconds or 0) < _LEAST_SECONDS:
        pytest.fail(
            f"The suite cannot test {retention}. Declare at most {_MOST_RECORDS} revisions or "
            f"positions, at most {_MOST_BYTES} bytes, and at least {_LEAST_SECONDS} seconds."
        )
    return [await handle.set(str(turn).ljust(size // 4)) for turn in range(count + 3)]


def _inside(written: Sequence[Snapshot[str]], retention: Retention) -> int:
    """How many of the newest records are in the window, when nothing else was written."""
    kept = min(retention.revisions or len(written), (retention.positions or len(written)) + 1)
    sizes = [len(snapshot.value) + len('""') for snapshot in written[-kept:]]
    while len(sizes) > 1 and sum(sizes) > (retention.payload_bytes or sum(sizes)):
        del sizes[0]
    return len(sizes)


async def _refusal(handle: Handle[str], position: int) -> HistoryNotRetainedError:
    with pytest.raises(HistoryNotRetainedError) as raised:
        await handle.as_of(position=position)
    return raised.value


class ClaimCases:
    @case
    async def test_requires_admits_just_what_is_claimed(self, provider: Provider) -> None:
        claims = provider.capabilities
        assert not (claims.as_of and claims.retention.revert_only)
        for name in attrs.fields_dict(Capabilities):
            opening = open_root("root", [TEXT], provider, requires=[name])
            if getattr(claims, name):
                async with opening:
                    assert provider.capabilities == claims
            else:
                with pytest.raises(DeclarationError, match=name):
                    async with opening:
                        pass

    @case
    async def test_as_of_is_exact_if_claimed_and_else_refused(self, provider: Provider) -> None:
        retention = provider.capabilities.retention
        async with open_root("root", [TEXT], provider) as root:
            handle = root.handle(TEXT)
            written = await _overflow(handle, retention)
            await root.prune()
            if not provider.capabilities.as_of:
                for position in (0, written[0].position, written[-1].position):
                    assert (await _refusal(handle, position)).reason == "unsupported"
                return
            for then in written[-_inside(written, retention) :]:
                assert await handle.as_of(position=then.position) == then
                last = [s for s in written if s.committed_at == then.committed_at][-1]
                assert await handle.as_of(time=then.committed_at) == last

    @case
    async def test_as_of_stops_where_the_window_does(self, provider: Provider) -> None:
        claims = provider.capabilities
        async with open_root("root", [TEXT], provider) as root:
            handle = root.handle(TEXT)
            written = await _overflow(handle, claims.retention)
            if claims.as_of and not claims.retention:
                assert (await handle.as_of(position=0)).status is Status.ABSENT
                return
            kept = _inside(written, claims.retention)
            if kept == len(written):
                jump((claims.retention.seconds or 0) + 1)
                kept = 1
            for _ in ("before pruning", "after it"):
                for position in (0, written[-kept - 1].position):
                    error = await _refusal(handle, position)
                    assert error.reason == ("outside-window" if claims.as_of else "unsupported")
                    if claims.as_of:
                        assert error.retained == range(written[-kept].position, len(written) + 1)
                await root.prune()

    @case
    async def test_pruning_keeps_just_the_declared_retention(self, provider: Provider) -> None:
        retention = provider.capabilities.retention
        async with open_root("root", [TEXT], provider) as root:
            handle = root.handle(TEXT)
            written = await _overflow(handle, retention)
            await root.prune()
            newest_first = written[::-1][: _inside(written, retention)]
            assert await handle.history(len(written)) == newest_first
            jump((retention.seconds or 10**6) + 1)
            await root.prune()
            aged = newest_first[:1] if retention.seconds else newest_first
            assert await handle.history(len(written)) == aged

    @case
    async def test_revert_reaches_as_far_as_the_window(self, provider: Provider) -> None:
        retention = provider.capabilities.retention
        async with open_root("root", [TEXT], provider) as root:
            handle = root.handle(TEXT)
            written = await _overflow(handle, retention)
            kept = _inside(written, retention)
            if kept < len(written):
                with pytest.raises(HistoryNotRetainedError):
                    await root.revert(TEXT, to=written[-kept - 1].position)
            await root.prune()
            assert await root.revert(TEXT, to=written[-kept].position) == min(1, kept - 1)
            head = await handle.get()
            assert head.value == written[-kept].value
            assert head.operation is (Operation.REVERTED if kept > 1 else Operation.SET)
