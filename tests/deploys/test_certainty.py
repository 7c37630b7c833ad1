"""Which edits keep an added field on the right item, and which are refused."""

import copy
from collections import deque

import attrs
import pytest

import statesman_actors as sa
from tests.deploys.versions import changed, dataclass, frozen, running

Item, NewItem = frozen("Item", name=str, n=int), frozen("Item", name=str, n=int, mark=(int, 0))
Row, NewRow = frozen("Row", id=int, n=int), frozen("Row", id=int, n=int, mark=(int, 0))
Count, NewCount = frozen("Count", n=int), frozen("Count", n=int, mark=(int, 0))
Other = frozen("Other", item=Item)
NewOther = frozen("Other", item=NewItem)
ADA, BOB, EVE = NewItem("ada", 1, 1), NewItem("bob", 2, 2), NewItem("eve", 3, 3)
KIM, NEW_KIM = Item("kim", 9), NewItem("kim", 9)
REFUSED = object()


def more(item):
    return changed(item, n=item.n + 1)


async def check(old_type, new_type, start, edit, expected):
    async with running(old_type, new_type) as (old, new):
        await new().set(start)
        if expected is REFUSED:
            with pytest.raises(sa.SchemaError, match=r"\.mark, which later code added.*set\(\)"):
                await old().update(edit)
            assert (await new().get()).revision == 1
        else:
            await old().update(edit)
            assert await new.value() == expected


@pytest.mark.parametrize("cls", [list, tuple, deque])
@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (lambda a, b, e: [a, b, e, KIM], [ADA, BOB, EVE, NEW_KIM]),
        (lambda a, b, e: [KIM, a, b, e], [NEW_KIM, ADA, BOB, EVE]),
        (lambda a, b, e: [a, e], [ADA, EVE]),
        (lambda a, b, e: [], []),
        (lambda a, b, e: [e, b, a, a], [EVE, BOB, ADA, ADA]),
        (lambda a, b, e: [b, e, KIM], REFUSED),
        (lambda a, b, e: [a, more(b), e], [ADA, more(BOB), EVE]),
        (lambda a, b, e: [more(b), more(e)], [more(BOB), more(EVE)]),
        (lambda a, b, e: [a, Item("bob", 7), e], REFUSED),
        (lambda *items: copy.deepcopy(items)[1:], [BOB, EVE]),
        (lambda a, b, e: [a, KIM, e], REFUSED),
        (lambda a, b, e: [a, changed(b, name="rob"), e], REFUSED),
        (lambda a, b, e: [a, e, changed(b, name="rob")], REFUSED),
        (lambda a, b, e: [e, more(a), b], REFUSED),
        (lambda a, b, e: [more(a), more(more(a)), b, e], REFUSED),
        (lambda *items: copy.deepcopy(items)[::-1], REFUSED),
    ],
)
async def test_in_a_sequence(cls, edit, expected):
    old, new = (cls[item, ...] if cls is tuple else cls[item] for item in (Item, NewItem))
    expected = expected if expected is REFUSED else cls(expected)
    await check(old, new, cls([ADA, BOB, EVE]), lambda items: cls(edit(*items)), expected)


async def test_items_that_look_alike_to_old_code_are_told_apart():
    twins = [NewCount(1, 1), NewCount(1, 2)]
    await check(list[Count], list[NewCount], twins, lambda items: items[1:], twins[1:])
    await check(list[Count], list[NewCount], twins, lambda items: items[::-1], twins[::-1])
    await check(list[Count], list[NewCount], twins, lambda items: [Count(1)], REFUSED)


async def test_an_item_is_not_taken_for_the_one_that_it_has_come_to_equal():
    counts = [NewCount(1, 1), NewCount(2, 2)]
    await check(list[Count], list[NewCount], counts, lambda items: [*map(more, items)], REFUSED)


async def test_an_id_tells_an_item_wherever_it_goes():
    rows, types = [NewRow(1, 5, 1), NewRow(2, 5, 2)], (list[Row], list[NewRow])
    await check(*types, rows, lambda r: [*map(more, r[::-1])], [*map(more, rows[::-1])])
    await check(*types, rows, lambda r: [r[0], Row(3, 5)], REFUSED)
    await check(tuple[Row], tuple[NewRow], (rows[0],), lambda r: (Row(3, 6),), REFUSED)


async def test_an_item_that_is_moved_and_changed_throughout_is_not_taken_for_a_new_one():
    def recast(item):
        return changed(item, name="kim", n=9)

    old, new = tuple[list[Item], list[Item]], tuple[list[NewItem], list[NewItem]]
    await check(old, new, ([ADA], []), lambda pair: ([], [recast(pair[0][0])]), REFUSED)
    point, new_point = frozen("P", x=int, y=int), frozen("P", x=int, y=int, mark=(int, 0))
    points = [new_point(1, 1, 1), new_point(2, 2, 2)]
    await check(list[point], list[new_point], points, lambda p: [p[1], point(3, 3)], REFUSED)


async def test_objects_that_are_changed_in_place_keep_their_fields():
    old, new = dataclass("Count", n=int), dataclass("Count", n=int, mark=(int, 0))

    def edit(items):
        items[0].n, items[1].n = 2, 1
        items.sort(key=lambda item: item.n)
        return [old(7), *items]

    await check(list[old], list[new], [new(1, 1), new(2, 2)], edit, [new(7), new(1, 2), new(2, 1)])


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (lambda a, b: {"a": more(a), "b": b, "k": KIM}, {"a": more(ADA), "b": BOB, "k": NEW_KIM}),
        (lambda a, b: {"b": more(b)}, {"b": more(BOB)}),
        (lambda a, b: {"a": b, "b": a}, {"a": BOB, "b": ADA}),
        (lambda a, b: {"z": a, "b": b}, {"z": ADA, "b": BOB}),
        (lambda a, b: {"z": more(a), "b": b}, REFUSED),
        (lambda a, b: {"k": KIM, "b": b}, REFUSED),
        (lambda a, b: {"a": more(b), "b": more(a)}, REFUSED),
        (lambda a, b: {"a": Item("bob", 2), "b": Item("ada", 1)}, REFUSED),
        (lambda a, b: {"z": Item("ada", 5), "b": b}, REFUSED),
        (lambda a, b: {"a": KIM, "b": a}, REFUSED),
    ],
)
async def test_in_a_mapping(edit, expected):
    types = dict[str, Item], dict[str, NewItem]
    await check(*types, {"a": ADA, "b": BOB}, lambda items: edit(**items), expected)


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (lambda a, b: {a, b, KIM}, {ADA, BOB, NEW_KIM}),
        (lambda a, b: {b}, {BOB}),
        (lambda a, b: {more(a), b}, {more(ADA), BOB}),
        (lambda a, b: {KIM, b}, REFUSED),
    ],
)
async def test_in_a_set_and_in_the_keys_of_a_mapping(edit, expected):
    def edited(items):
        return edit(*sorted(items, key=attrs.astuple))

    await check(set[Item], set[NewItem], {ADA, BOB}, edited, expected)
    keyed = expected if expected is REFUSED else dict.fromkeys(expected, 0)
    types = dict[Item, int], dict[NewItem, int]
    await check(*types, {ADA: 0, BOB: 0}, lambda items: dict.fromkeys(edited(items), 0), keyed)


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (lambda a, b: (more(a), more(b)), (more(ADA), more(BOB))),
        (lambda a, b: (None, b), (None, BOB)),
        (lambda a, b: (b, a), (BOB, ADA)),
        (lambda a, b: (Other(a), b), (NewOther(ADA), BOB)),
        (lambda a, b: (Other(more(a)), b), REFUSED),
        (lambda a, b: (more(a), a), (more(ADA), ADA)),
        (lambda a, b: (Other(changed(a, name="ida")), b), REFUSED),
        (lambda a, b: (more(b), more(a)), REFUSED),
    ],
)
async def test_in_a_fixed_tuple_of_unions(edit, expected):
    types = tuple[Item | Other | None, Item], tuple[NewItem | NewOther | None, NewItem]
    await check(*types, (ADA, BOB), lambda pair: edit(*pair), expected)


async def test_a_class_that_copies_what_it_is_given_cannot_be_edited():
    def boxed(item):
        @attrs.define
        class Box:
            content: item

            def __attrs_post_init__(self):
                self.content = copy.copy(self.content)

        return Box

    new = boxed(NewItem)
    await check(boxed(Item), new, new(ADA), lambda box: box, REFUSED)


async def test_a_refusal_shows_no_key_and_for_a_sensitive_state_no_field():
    for sensitive, shown in [(False, True), (True, False)]:
        types = dict[str, list[Item]], dict[str, list[NewItem]]
        async with running(*types, sensitive=sensitive) as (old, new):
            await new().set({"hunter2": [ADA]})
            with pytest.raises(sa.SchemaError) as refusal:
                await old().update(lambda _: {"hunter2": [KIM]})
            assert ("hunter2" in str(refusal.value), "mark" in str(refusal.value)) == (False, shown)
