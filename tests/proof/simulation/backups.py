"""Whatever storage holds at some moment must pass `verify`, and come through a backup whole."""

import io
import pickle

import statesman_actors as sa

from .history import require


async def check_backup(pickled_tables):
    original, restored, file = sa.MemoryProvider(), sa.MemoryProvider(), io.BytesIO()
    vars(original._store).update(pickle.loads(pickled_tables))
    await _verify(original, "verify finds problems")
    await sa.export(original, file)
    file.seek(0)
    await sa.restore(restored, file)
    await _verify(restored, "verify finds problems after a restore")
    before, after = [await provider.read(_contents) for provider in (original, restored)]
    changed = sorted(before ^ after)
    require(not changed, "a restore differs from what was exported", *changed)


async def _verify(provider, complaint):
    verification = await sa.verify(provider)
    require(verification.ok, complaint, *verification.problems)


def _contents(tx):
    """Leases and the writer's claim belong to the processes of the old storage."""
    tip = tx.tip()
    cells = [cell for cell in tx.scan("", None, 10**6) if not cell.key.startswith("lease\t")]
    return set(map(repr, [(tip.position, tip.time), *tx.log(0, tip.position, 10**6), *cells]))
