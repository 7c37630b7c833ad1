"""The status rule, its SQL, and the short cut that `Head` takes all say the same."""

import contextlib
import itertools
import sqlite3

import pytest

import statesman_actors as sa
from statesman_actors._model import status
from statesman_actors._model.flags import OWN_LIFETIME, VOID
from statesman_actors._model.heads import Head
from statesman_actors._model.records import DELETED, SET, Record
from statesman_actors._model.times import FOREVER

COLUMNS = "operation size error flags fresh_until committed_at skew value_at"
ROW = "SELECT " + ", ".join(f"? AS {name}" for name in COLUMNS.split())


@pytest.mark.parametrize("freshness", [sa.Freshness(), sa.Freshness(fresh_for=0.00001)])
def test_every_kind_of_record_has_one_status(freshness):
    values = sa.State("n", int, freshness=freshness, loader=load)._values
    fresh_for, seen = values.fresh_for, set()
    kinds = itertools.product(
        [None, "1"],
        [None, '{"type":"OSError","message":""}'],
        [0, VOID, OWN_LIFETIME, VOID | OWN_LIFETIME],
        [None, 105, 120],
        [0, 3],
        [105, 106, 107, 108, 110, 111, 120, 121],
    )
    with contextlib.closing(sqlite3.connect(":memory:")) as db:
        for value, error, flags, until, skew, now in kinds:
            fields = {"error": error, "flags": flags, "fresh_until": until, "skew": skew}
            record = Record(("app", "n", ""), 1, SET, 100, value=value, **fields)
            rule = status.status_at(record, fresh_for, now), status.fresh_until(record, fresh_for)
            seen.add(rule[0])

            head = Head(values, record)
            assert (head.observe(now).status, head.until) == rule
            assert head.fresh(now) == (rule[0] is sa.Status.READY)

            columns = status.status_at_sql(fresh_for, now), status.fresh_until_sql(fresh_for)
            select = "SELECT {}, COALESCE({}, {}) FROM ({}) r".format(*columns, FOREVER, ROW)
            row = SET, len(value or ""), error, flags, until, 100, skew, None
            assert db.execute(select, row).fetchone() == rule
    assert seen == set(sa.Status) - {sa.Status.ABSENT}


def test_the_rule_for_what_is_gone_is_the_same_in_sql():
    kinds = itertools.product([SET, DELETED], [0, 3], [None, 90], [FOREVER, 10], range(99, 112))
    with contextlib.closing(sqlite3.connect(":memory:")) as db:
        for operation, skew, value_at, kept_for, now in kinds:
            record = Record(("app", "n", ""), 1, operation, 100, skew=skew, value_at=value_at)
            select = f"SELECT {status.is_there_sql(kept_for, now)} FROM ({ROW}) r"
            (there,) = db.execute(
                select, (operation, 0, None, 0, None, 100, skew, value_at)
            ).fetchone()
            assert there != status.is_gone(record, kept_for, now)


async def load(context):
    return 1
