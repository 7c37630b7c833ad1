"""Actors that the tests of steps, messages and effects share."""

import attrs
import trio

import statesman_actors as sa


@attrs.frozen
class Note:
    text: str


@attrs.frozen
class Poison:
    text: str = "bad"


@attrs.frozen
class Count(sa.Ask[int]):
    pass


@attrs.frozen
class Call:
    """An effect."""

    text: str


def noted(notes, command):
    return (*notes, command.text)


def poisoned(notes, command):
    raise ValueError(command.text)


def count(notes, command):
    return sa.Step(notes, reply=len(notes))


REDUCERS = {Note: noted, Poison: poisoned, Count: count}


def inboxes(path="inbox", reducers=REDUCERS, **options):
    return sa.State(
        path, tuple[str, ...], partitioned=True, initial=(), reducers=reducers, **options
    )


inbox = inboxes()


def doing(*, send=(), effects=()):
    """An `update` function that changes nothing but lists work."""
    return lambda value: sa.Step(value, send=send, effects=effects)


def calling(*texts):
    return doing(effects=[Call(text) for text in texts])


async def notes(root, name="a", state=inbox):
    return (await root.handle(state, name).get()).value


async def until(condition, seconds=20):
    """For what another thread or process does, which no event announces."""
    with trio.fail_after(seconds):
        while not condition():
            await trio.sleep(0.01)


async def queue_cells(provider):
    """The keys of what is stored for messages and effects. The provider must be open."""
    cells = await provider.read(lambda tx: tx.scan("", None, 10**6))
    kinds = "mail\t", "effect\t", "delayed\t", "awaited\t", "stuck\t", "lease\teffects"
    return [cell.key for cell in cells if cell.key.startswith(kinds)]


class World:
    """An effect's handler. It notes each call, and fails or hangs on the texts that it is told."""

    def __init__(self, **options):
        self.calls, self.failing, self.hanging, self.running = [], set(), {}, 0
        self.most_running = 0
        self.state = inboxes(effects={Call: sa.Effect(self.handle, **options)})

    def hang(self, text):
        self.hanging[text] = trio.Event()
        return self.hanging[text]

    @property
    def texts(self):
        return [effect.text for effect, _ in self.calls]

    async def handle(self, effect, ctx):
        self.calls.append((effect, ctx))
        self.running += 1
        self.most_running = max(self.most_running, self.running)
        try:
            await trio.lowlevel.checkpoint()
            if effect.text in self.hanging:
                await self.hanging[effect.text].wait()
            if effect.text in self.failing:
                raise OSError(f"{effect.text} is down")
        finally:
            self.running -= 1
        return Note(effect.text)
