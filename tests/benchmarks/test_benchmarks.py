"""The benchmark's own arithmetic, and what it covers. It measures nothing here."""

from statesman_actors.web import app
from tests.benchmarks import inspector
from tests.benchmarks.harness import Race, race
from tests.storages import MemoryStorage


def rates(*values):
    return iter(values).__next__


def test_a_race_compares_medians_with_the_best_peer_and_marks_a_miss(capsys):
    peers = {"steady": rates(20, 20, 20, 20, 20), "lucky once": rates(10, 10, 900, 10, 10)}
    fast, slow = rates(1, 90, 100, 110, 9000), rates(30, 30, 30, 30, 30)
    race("Title", [Race("fast", fast, peers, 4), Race("slow", slow, peers, 2)])
    assert capsys.readouterr().out.splitlines()[-2:] == [
        "| fast | 100 | steady | 20 | 5.00x | 4x |",
        "| slow | 30 | steady | 20 | 1.50x | 2x, missed |",
    ]


async def test_every_route_of_the_inspector_is_timed():
    titles = []
    for questions in inspector.reads, inspector.actions:
        titles += await inspector.time_routes(MemoryStorage(), 10, inspector.PLAIN, questions)
    timed = {f"api/{title.split('`')[1]}" for title in titles if "`" in title}
    assert timed == {*app._READS, *app._ACTIONS, "api/tail"}
