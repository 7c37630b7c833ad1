"""The example scripts, run as a user runs them."""

import contextlib
import signal
import sqlite3
import subprocess
import sys

import trio

import statesman_actors as sa
from tests.ledger.old_release import old_release  # noqa: F401
from tests.pages import REPOSITORY


def run(script, folder):
    command = [sys.executable, REPOSITORY / "examples" / script]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.splitlines()


def test_the_bank_keeps_exact_totals_and_finds_them_on_its_second_run(tmp_path):
    first, second = run("bank.py", tmp_path), run("bank.py", tmp_path)
    assert first == [
        "Opening balances, captured at position 0",
        "  ada 0, bob 0, cyd 0",
        "6,000 concurrent deposits, each on disk when it returns",
        "  ada: 2,000 deposits of 1 = 2,000",
        "  bob: 2,000 deposits of 2 = 4,000",
        "  cyd: 2,000 deposits of 3 = 6,000",
        "An overdraft",
        "  refused: cannot take 1,000,000,000 from 2,000",
        "1,000 concurrent readers of an exchange rate",
        "  EUR is 1.08; calls to the rate service: 1",
        "An outage",
        "  last known: 1.08, FAULTED (ConnectionError: the rate service is down)",
        "  a FRESH read raises StateUnavailableError",
        "Closing balances, captured at position 6,003",
        "  ada 2,000, bob 4,000, cyd 6,000",
        "Run it again: the balances are in bank.db.",
    ]
    assert second[1] == first[-2]
    assert second[8:13] == first[8:13]
    assert second[-2] == "  ada 4,000, bob 8,000, cyd 12,000"


def test_the_bank_finds_the_totals_that_release_0_1_0_left(old_release, tmp_path):  # noqa: F811
    first = old_release.run(old_release.folder / "examples" / "bank.py", cwd=tmp_path).splitlines()
    with contextlib.closing(sqlite3.connect(tmp_path / "bank.db")) as connection:
        assert connection.execute("SELECT version FROM statesman_format").fetchall() == [(1,)]
    second = run("bank.py", tmp_path)
    assert second[:2] == ["Opening balances, captured at position 6,003", first[-2]]
    assert second[-2] == "  ada 4,000, bob 8,000, cyd 12,000"


def test_the_box_office_expires_a_hold_charges_once_and_confirms_once(tmp_path):
    assert run("tickets.py", tmp_path) == [
        "ada holds A1 for half a second",
        "the hold has expired",
        "ada cannot pay: the buyer does not hold the seat",
        "bob holds A1",
        "ada cannot hold it: the seat is taken",
        "bob pays 40: balance 60, replayed False",
        "bob pays 40: balance 60, replayed True",
        "bob pays 40: balance 60, replayed True",
        "2 requests to the mail service sent: ['bob, seat A1 is yours']",
    ]


SAGA_ENDS = [
    "ada: paid; the bank's entries: [40]",
    "bob: declined; the bank's entries: []",
    "cyd: timed out; the bank's entries: [40, -40]",
    "dee: sold out; the bank's entries: []",
    "tea left: 2 of 3",
]


def test_the_saga_ends_each_order_and_a_second_run_changes_nothing(tmp_path):
    first, second = run("saga.py", tmp_path), run("saga.py", tmp_path)
    assert first[-5:] == second[-5:] == SAGA_ENDS
    assert [line for line in second if line.startswith("bank:")] == []


def test_the_saga_survives_a_kill_between_the_banks_charge_and_its_answer(tmp_path):
    command = [sys.executable, REPOSITORY / "examples" / "saga.py"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert "bank: +40 for cyd\n" in process.stdout  # reads no further than that line
        finally:
            process.kill()
    assert process.returncode == -signal.SIGKILL
    second = run("saga.py", tmp_path)
    assert second[-5:] == SAGA_ENDS
    assert [line for line in second if line.endswith("for cyd")] == ["bank: -40 for cyd"]
    assert trio.run(sa.verify, sa.SQLiteProvider(tmp_path / "saga.db")).ok


def test_the_chat_keeps_each_message_and_its_bot_answers_once_through_a_restart(tmp_path):
    assert run("chat.py", tmp_path) == [
        "dee joins the lobby, and waits for the bot",
        "  1. ada: hello",
        "  2. ada: hello",
        "  3. bob: @bot how is my poem?",
        "  4. bot: @bob 4 words, and all of them good",
        "after a restart, dee reads on from 4",
        "  5. ada: @bot and mine?",
        "  6. bot: @ada 2 words, and all of them good",
    ]
