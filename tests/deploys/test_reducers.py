"""Edits that real reducers make, in which an added field could be lost or go to another item."""

import pytest

import statesman_actors as sa
from tests.deploys.test_added_fields import adapted
from tests.deploys.test_certainty import (
    ADA,
    BOB,
    KIM,
    REFUSED,
    Count,
    Item,
    NewCount,
    NewItem,
    NewRow,
    Row,
    check,
    more,
)
from tests.deploys.versions import changed, frozen, model, running

LISTS, ROWS = (list[Item], list[NewItem]), (list[Row], list[NewRow])
Paid, NewPaid = frozen("Paid", n=int), frozen("Paid", n=int, mark=(int, 0))
Line, NewLine = model("Line", name=str, n=int), model("Line", name=str, n=int, mark=(int, 0))


def recast(item):
    return changed(item, name="kim", n=9)


CASES = {
    "change an item throughout and move it to the end": (
        *LISTS, [ADA, BOB], lambda i: [i[1], recast(i[0])], REFUSED,
    ),
    "rename an item": (
        *LISTS, [NewItem("ada", 900, 1), BOB], lambda i: [changed(i[0], name="ida"), i[1]],
        [NewItem("ida", 900, 1), BOB],
    ),
    "give an item the text of one that is removed": (
        *LISTS, [NewItem("done", 7, 1), NewItem("open", 5, 2)],
        lambda i: [changed(i[1], name="done")], REFUSED,
    ),
    "swap the texts of two items": (
        *LISTS, [ADA, BOB], lambda i: [changed(i[1], name="ada"), changed(i[0], name="bob")],
        REFUSED,
    ),
    "merge duplicates": (
        *LISTS, [ADA, NewItem("ada", 5, 2)], lambda i: [Item(i[0].name, 6)], REFUSED,
    ),
    "copy an item under another name": (
        *LISTS, [NewItem("ada", 900, 1)], lambda i: [*i, changed(i[0], name="ida")], REFUSED,
    ),
    "remove a row and number the rest again": (
        *ROWS, [NewRow(1, 5, 1), NewRow(2, 7, 2)], lambda r: [changed(r[1], id=1)], REFUSED,
    ),
    "replace the object under a key by a stranger": (
        dict[str, Item], dict[str, NewItem], {"card": ADA}, lambda _: {"card": KIM}, REFUSED,
    ),
    "rename the object under a key": (
        dict[str, Item], dict[str, NewItem], {"card": ADA},
        lambda d: {"card": changed(d["card"], name="ida")}, {"card": NewItem("ida", 1, 1)},
    ),
    "move a changed object onto another's key": (
        dict[str, Count], dict[str, NewCount], {"a": NewCount(1, 1), "b": NewCount(5, 2)},
        lambda d: {"b": more(d["a"])}, REFUSED,
    ),
    "change an object and keep the old one in a history": (
        tuple[Count, list[Count]], tuple[NewCount, list[NewCount]], (NewCount(1, 1), []),
        lambda pair: (more(pair[0]), [pair[0]]), REFUSED,
    ),
    "change a union's member": (
        Count | Paid, NewCount | NewPaid, NewCount(1, 1), lambda due: Paid(due.n), REFUSED,
    ),
    "remove an item and log that": (
        tuple[list[Item], list[Paid]], tuple[list[NewItem], list[NewPaid]], ([ADA, BOB], []),
        lambda pair: (pair[0][1:], [Paid(1)]), ([BOB], [NewPaid(1)]),
    ),
}  # fmt: skip


@pytest.mark.parametrize("case", CASES)
async def test_the_field_stays_with_its_item_or_the_write_is_refused(case):
    await check(*CASES[case])


@pytest.mark.parametrize("own_codec", [False, True])
@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("change", [more, recast])
async def test_a_transaction_that_changes_and_moves_an_item_is_refused(own_codec, order, change):
    types = list[Line], list[NewLine]
    async with running(*(map(adapted, types) if own_codec else types)) as (old, new):
        lines = [NewLine(name="ada", n=1, mark=1), NewLine(name="bob", n=2, mark=2)]
        await new("a").set(lines)
        a, b = old("a"), old("b")
        await b.set([])

        def move(tx):
            (first, *rest), others = tx.get(a), tx.get(b)
            tx.set(a, [first, *rest])
            for handle, value in [(a, rest), (b, [*others, change(first)])][::order]:
                tx.set(handle, value)

        with pytest.raises(sa.SchemaError, match="mark, which later code added"):
            await old.root.transact([a, b], move)
        assert (await new.value("a"), await new.value("b")) == (lines, [])


async def test_a_transaction_moves_an_item_among_those_that_old_code_wrote():
    async with running(list[Count], list[NewCount]) as (old, new):
        await new("a").set([NewCount(1, 1), NewCount(2, 2)])
        a, b = old("a"), old("b")
        await b.set([Count(3), Count(3)])

        def move(tx):
            others, (_, second) = tx.get(b), tx.get(a)
            tx.set(a, [])
            tx.set(b, [second, *others])

        await old.root.transact([a, b], move)
        assert await new.value("b") == [NewCount(2, 2), NewCount(3), NewCount(3)]


@pytest.mark.parametrize(
    "edit",
    [
        lambda d: {"todo": d["todo"][1:], "done": [more(d["todo"][0])]},
        lambda d: {"todo": [changed(d["todo"][1], name="ada")], "done": []},
    ],
)
async def test_an_own_codec_neither_loses_nor_misplaces_the_field(edit):
    states = adapted(dict[str, list[Line]]), adapted(dict[str, list[NewLine]])
    async with running(*states) as (old, new):
        lines = [NewLine(name="ada", n=1, mark=1), NewLine(name="bob", n=2, mark=2)]
        await new().set({"todo": lines, "done": []})
        with pytest.raises(sa.SchemaError, match="mark, which later code added"):
            await old().update(edit)
