"""A prepared plan touches a few rows of large tables, however small they were when it was made."""

import pytest

from statesman_actors.providers import Cell, Record, Tip, inspection
from tests.postgres_cluster import sql

ROWS = 3000
TOUCHED = (
    "SELECT CAST(SUM(pg_stat_get_xact_tuples_returned(oid)) AS bigint) FROM pg_class "
    "WHERE relnamespace = CAST(current_schema() AS regnamespace)"
)

A = ("app", "state", "m")


def record(address, revision, position, size=1):
    return Record(address, revision, 0, position, 0, size, "1", due=position, position=position)


CALLS = {
    "tip": lambda tx: tx.set_tip(Tip(1)),
    "append": lambda tx: tx.append([record(A, 10**6, 10**6)]),
    "heads": lambda tx: tx.heads([(A, 0)]),
    "records": lambda tx: tx.records([(A, 2)]),
    "log": lambda tx: tx.log(0, 10**6, 2),
    "log of paths": lambda tx: tx.log(0, 10**6, 2, "app", ["state", "other"]),
    "stamp": lambda tx: tx.stamp(1),
    "touched": lambda tx: tx.touched(0, 3, "app"),
    "locate": lambda tx: tx.locate("time", [(A, 2)]),
    "partitions": lambda tx: tx.partitions("app", "state", "", "m", 2),
    "due": lambda tx: tx.due("app", "state", (0, ""), 2),
    "cells": lambda tx: tx.cells(["m"]),
    "scan": lambda tx: tx.scan("", "m", 2),
    "put": lambda tx: tx.put([Cell("new", "1"), Cell("m", None)]),
    "expire": lambda tx: tx.expire(10**6, 2),
    "trim": lambda tx: tx.trim([(A, 3)]),
    "blank": lambda tx: tx.blank(("app", "state", "z7")),
}


def seed(tx):
    tx.append([record(A, revision, revision, size=10**5) for revision in (1, 2, 3)])
    tx.put([Cell("m", "1", 1)])


def grow(tx):
    names = [f"{'az'[number % 2]}{number}" for number in range(ROWS)]
    tx.append([record(("app", "state", name), 1, 10 + n) for n, name in enumerate(names)])
    tx.append([record(A, 4 + number, 10 + ROWS + number) for number in range(ROWS)])
    tx.put([Cell(name, "1", 5) for name in names])


class Undo(Exception):
    pass


async def costs(provider):
    """The rows that each call touches. Nothing stays."""

    def measure(tx):
        before = tx._connection.execute(TOUCHED)[0][0]
        call(tx)
        found[name] = tx._connection.execute(TOUCHED)[0][0] - before
        raise Undo

    found = {}
    for name, call in CALLS.items():  # noqa: B007
        with pytest.raises(Undo):
            await provider.write(measure)
    return found


@pytest.mark.parametrize("planned", ["new", "analyzed empty", "analyzed tiny", "analyzed large"])
async def test_every_primitive_stays_on_its_index(postgres, planned):
    provider, tables = postgres.provider(), "statesman_heads, statesman_records, statesman_cells"
    await provider.open()
    try:
        if planned == "analyzed empty":
            sql(postgres.location, f"VACUUM ANALYZE {tables}")
        await provider.write(seed)
        if planned == "analyzed tiny":
            sql(postgres.location, f"VACUUM ANALYZE {tables}")
        await costs(provider)
        await provider.write(grow)
        if planned == "analyzed large":
            sql(postgres.location, f"VACUUM ANALYZE {tables}")
        found = await costs(provider)
    finally:
        await provider.close()
    assert found["heads"] > 0
    assert {name: rows for name, rows in found.items() if rows > 50} == {}


async def test_the_search_for_stray_rows_compares_no_pairs_before_an_analyze(postgres):
    """As after a restore. Such a join reads each row once, so only its plan shows the cost."""

    def plans(tx):
        def explain(query, *parameters):
            return tx.rows(lambda d: f"EXPLAIN {query(d)}", *parameters)

        every = tx.ids(0, 10**6)
        heads = explain(inspection._heads_without_record, tx.namespace)
        return str([heads, explain(inspection._records_without_head, *every, tx.namespace)])

    provider = postgres.provider()
    await provider.open()
    try:
        await provider.write(seed)
        await provider.write(grow)
        found = await provider.read(plans)
    finally:
        await provider.close()
    assert "Index Cond: (id = r.head)" in found
    assert "Join Filter" not in found
