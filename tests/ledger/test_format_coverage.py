"""The newest format's fixture, and the page on the format, have all that the code can store.

If one of these fails after a release, the change needs a new format, with a fixture of its own.
"""

import json

import pytest

import statesman_actors as sa
from statesman_actors._admin.export_format import CellLine, RecordLine
from statesman_actors._ledger.cursors import Cursor, Failure
from statesman_actors._ledger.queue import KINDS, Item
from statesman_actors._model import flags, keys
from statesman_actors._model.earlier import Declaration, Declarations
from statesman_actors._model.records import DELETED, OPERATIONS
from tests.ledger.released import FORMAT_2, lines, load_tables
from tests.ledger.tables import query
from tests.pages import REPOSITORY, code_spans

_COLUMNS = {
    "sqlite": "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c",
    "postgres": "SELECT table_name, column_name FROM information_schema.columns "
    "WHERE table_schema = current_schema()",
}


def constants(module, *never_stored):
    return {value for name, value in vars(module).items() if name.isupper()} - {*never_stored}


CELL_KINDS = constants(keys, keys.SEPARATOR, keys.SCRATCH)


def cells(*kinds):
    found = lines(FORMAT_2, "cell")
    return [json.loads(line["value"]) for line in found if line["key"].split("\t")[0] in kinds]


def columns(storage):
    return set(query(storage, _COLUMNS[storage.kind]))


async def test_the_fixture_has_every_table_and_a_value_in_every_column(shared):
    async with sa.open_root("new", [sa.State("n", int)], shared.provider()):
        wanted, version = columns(shared), query(shared, "SELECT version FROM statesman_format")
    query(shared, "DROP VIEW statesman_current")
    for table in {table for table, _ in wanted} - {"statesman_current"}:
        query(shared, f"DROP TABLE {table}")
    load_tables(shared, FORMAT_2)
    assert columns(shared) == wanted
    assert query(shared, "SELECT version FROM statesman_format") == version
    unused = {
        (table, column)
        for table, column in wanted
        if not any(value for (value,) in query(shared, f'SELECT "{column}" FROM {table}'))
    }
    assert unused == set()
    assert set(query(shared, "SELECT DISTINCT operation FROM statesman_records")) == {
        (code,) for code in range(len(OPERATIONS))
    }
    stored = query(shared, "SELECT key FROM statesman_cells")
    assert {key.split("\t")[0] for (key,) in stored} == CELL_KINDS


def test_the_export_has_every_operation_flag_and_kind_of_cell():
    records = lines(FORMAT_2, "record")
    assert {record["operation"] for record in records} == set(sa.Operation)
    for flag in constants(flags, flags.VACANT):
        assert any(record.get("flags", 0) & flag for record in records), flag
    gone = {r["operation"] for r in records if r.get("flags", 0) & flags.STILL_GONE}
    assert gone > {OPERATIONS[DELETED]}, "that flag has two meanings"
    assert {line["key"].split("\t")[0] for line in lines(FORMAT_2, "cell")} == CELL_KINDS


@pytest.mark.parametrize(
    ("struct", "stored"),
    [
        (RecordLine, lambda: lines(FORMAT_2, "record")),
        (CellLine, lambda: lines(FORMAT_2, "cell")),
        (Item, lambda: cells(*KINDS)),
        (Cursor, lambda: cells(keys.CONSUMER)),
        (Failure, lambda: [cursor.get("failure", {}) for cursor in cells(keys.CONSUMER)]),
        (Declarations, lambda: cells(keys.DECLARED)),
        (Declaration, lambda: [d for each in cells(keys.DECLARED) for d in each["declarations"]]),
    ],
)
def test_the_export_has_every_optional_field(struct, stored):
    assert set(struct.__struct_fields__) - {name for each in stored() for name in each} == set()


def test_the_page_names_every_table_column_and_kind_of_cell(shared):
    load_tables(shared, FORMAT_2)
    names = {name for pair in columns(shared) for name in pair} | CELL_KINDS
    assert names - set(code_spans(REPOSITORY / "docs" / "storage-format.md")) == set()
