"""What restore makes of files that were saved differently, cut off or altered."""

import functools
import io
import json
from zlib import crc32

import pytest
import trio
from hypothesis import given, settings
from hypothesis import strategies as st

import statesman_actors as sa
from statesman_actors._admin import backup, export_format, latest
from statesman_actors._cli import main
from statesman_actors.testing import settle
from tests.ledger.shop import DEADLINE, Cart, contents, exported, stock
from tests.proof.fuzz import samples

quick = settings(derandomize=True, max_examples=150, deadline=None, database=None)


@functools.cache
def clean():
    provider = sa.MemoryProvider()
    trio.run(stock, provider)
    return trio.run(exported, provider)


def lines():
    return clean().splitlines(keepends=True)


def restored(data):
    provider = sa.MemoryProvider()
    trio.run(sa.restore, provider, io.BytesIO(data))
    return contents(trio.run(exported, provider))


def opening(document):
    """Its line, up to where the checksum goes."""
    return json.dumps({k: v for k, v in document.items() if k != "check"}).encode()[:-1]


def with_checksums(openings):
    """An export with right checksums, made as the manual describes them."""
    check, data = 0, b""
    for start in openings:
        check = crc32(start, check)
        data += start + b',"check":"%08x"}\n' % check
    return data


def sealed(documents):
    return with_checksums(map(opening, documents))


def edited(index, **fields):
    documents = [json.loads(line) for line in lines()]
    documents[index] |= fields
    return sealed(documents)


def without(index):
    documents = [json.loads(line) for line in lines()]
    documents[-1][f"{documents.pop(index)['kind']}s"] -= 1
    return sealed(documents)


@pytest.mark.parametrize(
    "save",
    [
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: b"\n" + data.replace(b"\n", b"\n \n\n"),
        lambda data: b"\xef\xbb\xbf\r\n" + data.replace(b"\n", b"\r\n\r\n"),
        lambda data: data.rstrip(),
        lambda data: edited(0),
    ],
    ids=["bom", "crlf", "blank lines", "all three", "no last newline", "written by another tool"],
)
def test_a_file_saved_another_way_restores_as_the_clean_one(save):
    assert restored(save(clean())) == contents(clean())


def test_the_header_names_the_format_and_the_namespace(tmp_path):
    provider = sa.SQLiteProvider(tmp_path / "a.db", namespace="eu")
    trio.run(stock, provider)
    header = json.loads(trio.run(exported, provider).splitlines()[0])
    assert (header["format"], header["version"]) == ("statesman-actors export", 2)
    assert header["namespace"] == "eu"


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda ls: [], "line 1 is missing: the file is empty"),
        (lambda ls: ls[1:], "line 1 is not the header"),
        (lambda ls: [clean().decode().encode("utf-16")], "line 1 is not the header .* UTF-8"),
        (lambda ls: ls[:5], "line 6 is missing: the file is cut off"),
        (lambda ls: ls[:3] + ls[4:], "line 4 fails its checksum"),
        (lambda ls: ls[:3] + ls[2:], "line 4 fails its checksum"),
        (lambda ls: [ls[0], ls[2], ls[1], *ls[3:]], "line 2 fails its checksum"),
        (lambda ls: [b"\n", b"\n", *ls[:3], *ls[4:]], "line 6 fails its checksum"),
        (lambda ls: ls + ls, "comes after the trailer"),
        (lambda ls: [edited(0, version=3, more=1)], "line 1 says format 3, not 1 to 2"),
        (lambda ls: [edited(0, version=0)], "line 1 says format 0"),
        (lambda ls: [edited(2, position=1)], "line 3 has a record that is out of order"),
        (lambda ls: [edited(2, position=2**44)], "line 3 is malformed"),
        (lambda ls: [edited(2, operation="melted")], "line 3 is malformed"),
        (lambda ls: [edited(2, time=2**62)], "line 3 is malformed"),
        (lambda ls: [edited(2, partition="a\0")], "line 3 holds a NUL"),
        (lambda ls: [edited(-2, key="a")], "has a cell that is out of order"),
        (lambda ls: [edited(-1, records=1)], "trailer that does not fit"),
        (lambda ls: [edited(-1, position=1)], "trailer that does not fit"),
    ],
)
def test_a_damaged_file_is_refused_with_its_line(damage, message):
    with pytest.raises(ValueError, match=message):
        restored(b"".join(damage(lines())))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: edited(2, revision=1), "line 3 .* it follows revision 1"),
        (lambda: b"\n\n" + without(2), "line 5 .* it follows revision 1"),
        (lambda: without(1), "line 2 .* the earlier revisions are missing"),
        (lambda: edited(2, time=5), "line 3 .* its commit time is earlier"),
        (lambda: edited(2, size=100_000), "line 3 .* does not have the recorded size"),
        (lambda: edited(2, value="{"), "line 3 .* not well-formed"),
        (lambda: edited(4, commit_id=1), "line 5 .* lies inside the commit"),
        (lambda: edited(17, value='[99,["a"]]'), "line 18 .* position 99 is outside the log"),
        (lambda: edited(16, rest=1), "line {last} .*the last commit is cut off"),
        (lambda: edited(-1, position=20), "line {last} .* the tip is at 20"),
    ],
)
@pytest.mark.parametrize("in_memory", [1, latest.IN_MEMORY])
def test_right_checksums_over_a_broken_ledger_are_refused_before_storage_is_opened(
    make, message, in_memory, tmp_path, monkeypatch
):
    file = io.BytesIO(make())
    monkeypatch.setattr(latest, "IN_MEMORY", in_memory)
    monkeypatch.setattr(backup, "PAGE", 1)
    with pytest.raises(ValueError, match=message.format(last=len(lines()))):
        trio.run(sa.restore, sa.SQLiteProvider(tmp_path / "new.db"), file)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("wrong", ["entry", "ranks", "value"])
async def test_entries_that_do_not_fit_are_left_out_and_made_again(provider, wrong, caplog):
    due = sa.Timer(lambda cart: DEADLINE, lambda cart: cart)
    cart = sa.State("cart", Cart, partitioned=True, indexes=["total"], timer={"late": due})
    async with sa.open_root("r", [cart], source := sa.MemoryProvider()) as root:
        await root.handle(cart, "ada").set(Cart((), 1))
        await settle(root)
    rows = [json.loads(line) for line in (await exported(source)).splitlines()]
    if wrong == "value":
        rows[1]["value"] = rows[1]["value"].replace("1", "2")
    else:
        rows.remove(next(row for row in rows if row.get("key", "").startswith(wrong)))
        rows[-1]["cells"] -= 1
    await sa.restore(provider, io.BytesIO(sealed(rows)))
    assert (await sa.verify(provider)).problems == ()
    assert "entries of 'r:cart' do not fit" in caplog.text
    async with sa.open_root("r", [cart], provider) as root:
        await settle(root)
        assert len(await root.find(cart, {"total": 1 + (wrong == "value")})) == 1
    assert (await exported(provider)).count(b'"key":"entry') == 2


def with_value(start, old, new):
    """The sample that has every kind of cell, with one of them altered."""
    rows = [json.loads(line) for line in samples.exports()[1].splitlines()]
    row = next(row for row in rows if row.get("key", "").startswith(start))
    assert old in row["value"]
    row["value"] = row["value"].replace(old, new)
    return sealed(rows)


@pytest.mark.parametrize("start", ["stuck", "consumer\tshop"])
def test_a_failure_at_a_time_that_no_datetime_holds_is_refused(start):
    with pytest.raises(ValueError, match="its content has the wrong form"):
        restored(with_value(start, '"since":', '"since":999'))


async def test_a_receipt_without_its_pin_is_refused_and_nothing_is_stored(provider):
    await stock(source := sa.MemoryProvider())
    whole = await exported(source)
    rows = [json.loads(line) for line in whole.splitlines() if b'"key":"pin' not in line]
    rows[-1]["cells"] = sum(row["kind"] == "cell" for row in rows)
    with pytest.raises(ValueError, match=r"line \d+ .* its pin on revision 1 is missing"):
        await sa.restore(provider, io.BytesIO(sealed(rows)))
    await sa.restore(provider, io.BytesIO(whole))


def test_stuck_work_whose_error_cannot_be_read_is_refused():
    with pytest.raises(ValueError, match="its error has the wrong form"):
        restored(with_value("stuck", "type", "kind"))


@pytest.mark.parametrize(
    ("make", "line"),
    [
        (lambda: with_value("manifest\tshop", '"positions"', '"unheard of"'), "info"),
        (lambda: edited(1, fresh_until=-(2**62)), "history shop/cart ada"),
    ],
)
def test_an_oddity_that_verify_accepts_crashes_no_command(make, line, tmp_path):
    trio.run(sa.restore, sa.SQLiteProvider(tmp_path / "a.db"), io.BytesIO(make()))
    command, *arguments = line.split()
    assert main([command, str(tmp_path / "a.db"), *arguments]) == 0


def test_an_endless_line_is_refused_without_being_read():
    class Endless(io.BytesIO):
        def readline(self, size):
            return super().readline(size) or bytes(size)

    with pytest.raises(ValueError, match=f"line 2 is longer than the {export_format.MAX_LINE:,}"):
        trio.run(sa.restore, sa.MemoryProvider(), Endless(lines()[0]))


@quick
@given(st.integers(0, 10**6), st.integers(0, 10**6), st.integers(1, 255))
def test_any_changed_byte_is_refused_at_its_line(line, column, mask):
    changed = [bytearray(each) for each in lines()]
    line %= len(changed)
    changed[line][column % (len(changed[line]) - 1)] ^= mask
    with pytest.raises(ValueError, match=f"refused: line {line + 1} "):
        restored(b"".join(changed))


@quick
@given(st.integers(0, 10**6))
def test_a_file_cut_off_anywhere_is_refused(length):
    with pytest.raises(ValueError, match="refused: line"):
        restored(clean()[: length % (len(clean()) - 1)])


@quick
@given(
    st.integers(0, 10**6),
    st.integers(0, 100),
    st.none() | st.integers() | st.floats() | st.text() | st.lists(st.booleans()),
)
def test_any_field_with_right_checksums_is_read_or_refused_at_a_line(line, field, value):
    line %= len(lines())
    names = list(json.loads(lines()[line]))
    data = edited(line, **{names[field % len(names)]: value})
    try:
        read = list(export_format.LineReader(io.BytesIO(data)))
    except ValueError as error:
        assert str(error).startswith("The export is refused: line ")
    else:
        assert len(read) == len(lines()) - 1
