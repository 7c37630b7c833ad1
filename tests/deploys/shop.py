"""Two releases of one service, and what their processes do. Child processes import this."""

import itertools
from datetime import datetime

import trio

import statesman_actors as sa
from statesman_actors.testing import settle
from tests.deploys import versions
from tests.deploys.versions import changed, frozen
from tests.living.domain import background

CARTS = "a", "b", "c"
Buy = frozen("Buy", sku=str)


class Release:
    def __init__(self, family, new):
        make, self.new = getattr(versions, family), new
        self.line = make("Line", sku=str, n=int, **{"wrapped": (bool, False)} if new else {})
        fields = {"lines": list[self.line], "remind": datetime | None, "reminded": int, "set": int}
        self.cart = make("Cart", **fields, **{"points": (int, 0)} if new else {})
        self.state = sa.State(
            "cart",
            self.cart,
            partitioned=True,
            initial=self.cart(lines=[], remind=None, reminded=0, set=0),
            reducers={Buy: self.buy},
            timer=sa.Timer(
                lambda c: c.remind, lambda c: changed(c, remind=None, reminded=c.reminded + 1)
            ),
        )

    def buy(self, cart, command):
        """New code wraps every line that it touches, and gives a point for each purchase."""
        mark = {"wrapped": True} if self.new else {}
        lines = cart.lines
        if all(line.sku != command.sku for line in lines):
            lines = [*lines, self.line(sku=command.sku, n=0)]
        lines = [changed(x, n=x.n + 1, **mark) if x.sku == command.sku else x for x in lines]
        return changed(cart, lines=lines, **{"points": cart.points + 1} if self.new else {})


async def serve(line, storage, family, new):
    """Serves until it is told to stop. Returns its purchases and deliveries."""
    release, bought, delivered = Release(family, new), [], []

    async def deliver(change):
        assert change.current.value.lines
        delivered.append(change.current.position)

    async def buy(root, turn):
        name, command = CARTS[turn % 3], Buy(f"sku {turn % 4}")
        cart = root.handle(release.state, name)
        if turn % 2:
            await cart.dispatch(command)
        else:
            await root.transact([cart], lambda tx: tx.dispatch(cart, command))
        bought.append((name, command.sku))
        now = root.now()
        await cart.update(lambda c: c if c.remind else changed(c, remind=now, set=c.set + 1))

    async with (
        sa.open_root("shop", [release.state], storage.provider()) as root,
        background() as consuming,
    ):
        await consuming.start(root.consume, "mail", deliver)
        for first in itertools.count(0, 15):
            async with trio.open_nursery() as requests:
                for turn in range(first, first + 15):
                    requests.start_soon(buy, root, turn)
            if first == 45:
                line.send("serving")
            if line.has_news():
                break
    return new, bought, delivered


async def drain(storage, family):
    """As new code: finish the timers and deliveries. Also returns where the log ends."""
    release, delivered = Release(family, True), []

    async def deliver(change):
        delivered.append(change.current.position)

    async with sa.open_root("shop", [release.state], storage.provider()) as root:
        handles = [root.handle(release.state, name) for name in CARTS]
        async with trio.open_nursery() as consuming:
            await consuming.start(root.consume, "mail", deliver)
            for handle in handles:
                await handle.wait_for(lambda snapshot: snapshot.value.remind is None)
            await settle(root)
            consuming.cancel_scope.cancel()
        capture = await root.capture(*handles)
        assert (await root.health()).ok
    return {each.partition: each.value for each in capture}, delivered, capture.position
