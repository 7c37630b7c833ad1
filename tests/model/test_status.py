"""The status rule, its SQL, and the short cut that `Head` takes all say the same."""

import contextlib
import itertools
import sqlite3

import pytest

import statesman_actors as sa
from statesman_actors._model import status
from statesman_actors._model.flags import OWN_LIFETIME, VOID
from statesman_actors._model.heads import Head
from statesman_actors._model.records import SET, Record
from statesman_actors._model.times import FOREVER

ROW = "SELECT ? AS size, ? AS error, ? AS flags, ? AS fresh_until, ? AS committed_at, ? AS skew"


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
            row = len(value or ""), error, flags, until, 100, skew
            assert db.execute(select, row).fetchone() == rule
    assert seen == set(sa.Status) - {sa.Status.ABSENT}


async def load(context):
    return 1
