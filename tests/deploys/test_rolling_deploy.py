"""Real processes of two releases under load: a deploy, a rollback, and the deploy again."""

from collections import Counter

import pytest

import statesman_actors as sa
from tests.deploys import shop
from tests.processes.many import children

OLD, NEW = False, True


@pytest.mark.parametrize("family", ["frozen", "model"])
async def test_no_request_fails_and_no_field_deadline_or_delivery_is_lost(shared, family):
    reports, running = [], []

    async def stop_the_oldest():
        child = running.pop(0)
        child.send("stop")
        reports.append(await child.receive())

    with children(shared) as start:
        for release in (OLD, NEW, OLD, OLD, NEW, NEW):  # each overlaps with the one before
            running.append(start(shop.serve, family, release))
            assert await running[-1].receive() == "serving"
            if len(running) == 2:
                await stop_the_oldest()
        await stop_the_oldest()

    carts, delivered, last = await shop.drain(shared, family)
    bought = Counter(purchase for _, purchases, _ in reports for purchase in purchases)
    by_new = [purchase for new, purchases, _ in reports if new for purchase in purchases]
    lines = {(name, line.sku): line for name, cart in carts.items() for line in cart.lines}
    assert {key: line.n for key, line in lines.items()} == bought
    assert {key for key, line in lines.items() if line.wrapped} == set(by_new)
    assert {name: cart.points for name, cart in carts.items()} == Counter(n for n, _ in by_new)
    assert all(cart.reminded == cart.set > 0 for cart in carts.values())
    assert set(delivered).union(*(report[2] for report in reports)) == set(range(1, last + 1))
    assert (await sa.verify(shared.provider())).ok
