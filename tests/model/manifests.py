"""Declarations full of sets and unions. As a program, it prints their manifest."""

import enum
from typing import Annotated, Literal

import attrs
import trio

import statesman_actors as sa


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


@attrs.frozen
class Leaf:
    colour: Colour
    size: Literal["s", "m", "l", 1, None]
    tags: frozenset[str] = frozenset("abcdef")


@attrs.frozen
class Branch:
    children: "tuple[Leaf | Branch, ...]"
    note: Annotated[str, object()] = ""


class Opaque:
    pass


async def load(context):
    return Branch(())


COMMANDS = {type(name, (), {}) for name in ("Grow", "Prune", "Water", "Graft")}
STATES = {
    sa.State(
        "tree",
        Leaf | Branch | None,
        partitioned=True,
        loader=load,
        reducers=dict.fromkeys(COMMANDS, lambda value, command: value),
        refresh=sa.Refresh(on_signals=set("abcdef"), warm=set("uvwxyz")),
    ),
    sa.State("tags", set[str], initial=set("abcdef")),
    sa.State("opaque", dict[str, Opaque], codec=sa.Codec(repr, repr)),
}


async def manifest_of(*states, name="app"):
    async with sa.open_root(name, states, sa.MemoryProvider()) as root:
        return root.manifest


if __name__ == "__main__":
    print(trio.run(manifest_of, *STATES).to_json())
