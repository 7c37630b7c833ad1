"""The fixture of a released format on each provider. A test module supplies its `folder`."""

import json
from pathlib import Path

import pytest

import statesman_actors as sa
from tests.ledger.format_1.states import RETENTION
from tests.ledger.old_release import FIXTURE as FORMAT_1
from tests.ledger.old_release import load_dump
from tests.postgres_cluster import sql

FORMAT_2 = Path(__file__).with_name("format_2")


def lines(folder, kind):
    """The export's lines of one kind."""
    found = map(json.loads, (folder / "export.jsonl").read_bytes().splitlines())
    return [line for line in found if line["kind"] == kind]


def load_tables(storage, folder):
    if storage.kind == "sqlite":
        load_dump(storage.location, folder)
    else:
        sql(storage.location, (folder / "postgres.sql").read_text(encoding="utf-8"))


@pytest.fixture(
    params=[
        "sqlite file",
        "postgres tables",
        "export to memory",
        "export to sqlite",
        "export to postgres",
    ]
)
def source(request, folder, tmp_path):
    """A provider, and whether the export has yet to be restored into it."""
    kind, path = request.param.split()[-1], tmp_path / "ledger.db"
    if kind == "memory":
        return sa.MemoryProvider(retention=RETENTION), True
    if kind == "postgres":
        return request.getfixturevalue("postgres").provider(retention=RETENTION), True
    if kind == "tables":
        postgres = request.getfixturevalue("postgres")
        if folder == FORMAT_1:  # it has no dump, so its own release makes the tables
            request.getfixturevalue("old_release").restore_fixture(postgres.location)
        else:
            load_tables(postgres, folder)
        return postgres.provider(retention=RETENTION), False
    if kind == "file":
        load_dump(path, folder)
    return sa.SQLiteProvider(path, retention=RETENTION), kind != "file"


@pytest.fixture
async def released(source, folder):
    provider, empty = source
    if empty:
        await sa.restore(provider, folder / "export.jsonl")
    return provider
