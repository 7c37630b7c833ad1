"""A chat room as a log, and a bot that answers through an effect.

    python examples/chat.py

A room's value is only its latest message, so each message is one revision and a post costs the
same however long the room is. The room's feed is the conversation. Under a retention it would
be the recent part of it.
"""

import tempfile
from pathlib import Path

import attrs
import trio

import statesman_actors as sa


@attrs.frozen
class Message:
    author: str
    text: str


@attrs.frozen
class Answer:
    question: Message


class Model:
    """Stands in for a language model."""

    async def complete(self, prompt: str) -> str:
        await trio.sleep(0.2)
        return f"{len(prompt.split())} words, and all of them good"


def post(latest: Message | None, message: Message) -> sa.Step[Message | None] | Message:
    """A plain value always makes a revision, even if it says what the last one said."""
    if message.author != "bot" and message.text.startswith("@bot "):
        return sa.Step(message, effects=[Answer(message)])
    return message


async def answer(effect: Answer, ctx: sa.EffectContext[Model]) -> Message:
    """The room takes other posts meanwhile. What this returns is posted exactly once."""
    reply = await ctx.deps.complete(effect.question.text.removeprefix("@bot "))
    return Message("bot", f"@{effect.question.author} {reply}")


def apologize(effect: Answer, fault: sa.Fault) -> Message:
    return Message("bot", f"@{effect.question.author} sorry, I cannot answer now")


rooms = sa.State(
    "room",
    Message | None,
    partitioned=True,
    initial=None,
    reducers={Message: post},
    effects={Answer: sa.Effect(answer, timeout=10, attempts=3, on_failure=apologize)},
)


async def read(room: sa.Handle[Message | None], *, after: int, until_from: str) -> int:
    """Print the messages after a revision, stored and then live. Returns the last one's."""
    async with room.feed(after=after) as changes:
        async for change in changes:
            after, message = change.current.revision, change.current.value
            if message is not None:
                print(f"  {after}. {message.author}: {message.text}")
                if message.author == until_from:
                    break
    return after


async def main(file: Path) -> None:
    async with sa.open_root("chat", [rooms], sa.SQLiteProvider(file), deps=Model()) as root:
        lobby = root.handle(rooms, "lobby")
        await lobby.dispatch(Message("ada", "hello"))
        await lobby.dispatch(Message("ada", "hello"))
        await root.handle(rooms, "kitchen").dispatch(Message("cyd", "tea is ready"))
        await lobby.dispatch(Message("bob", "@bot how is my poem?"))
        print("dee joins the lobby, and waits for the bot")
        seen = await read(lobby, after=0, until_from="bot")
        await lobby.dispatch(Message("ada", "@bot and mine?"))

    print(f"after a restart, dee reads on from {seen}")
    async with sa.open_root("chat", [rooms], sa.SQLiteProvider(file), deps=Model()) as root:
        await read(root.handle(rooms, "lobby"), after=seen, until_from="bot")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        trio.run(main, Path(folder) / "chat.db")
