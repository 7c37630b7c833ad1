"""Start writers, kill them at random moments, and audit what they leave.

Writers are forked, which takes milliseconds, so this needs a process with no threads.
"""

import multiprocessing
import random
import signal
import time
from collections import Counter

import trio

from .audit import audit, audit_at_rest
from .writer import job_named, read_notes, write

WRITERS = 2
PATIENCE = 60


class Writer:
    def __init__(self, location, notes, workloads, name, repeats):
        self.notes = notes
        notes.touch()
        arguments = write, location, notes, workloads, name, repeats
        self.process = multiprocessing.get_context("fork").Process(target=trio.run, args=arguments)
        self.process.start()

    def wait_for_an_answer(self):
        deadline = time.monotonic() + PATIENCE
        while self.process.is_alive() and not any(read_notes(self.notes).values()):
            assert time.monotonic() < deadline, "a writer made no progress after a crash"
            time.sleep(0.002)


class Round:
    """One new ledger, so that some kills hit its creation."""

    def __init__(self, location, folder, seed, workloads):
        self.workloads = workloads
        self.location, self.folder, self.seed = location, folder, seed
        self.rng = random.Random(seed)
        self.writers, self.answers, self.failures = [], {}, []
        self.counts = Counter()

    def run(self, kills):
        try:
            while self.counts["kills"] < kills and not self.failures:
                self._crash(kills - self.counts["kills"])
            self._finish()
        finally:
            for writer in self.writers:
                writer.process.kill()
                writer.process.join()
        self.counts.update(trio.run(audit, self.location, self.folder, self.answers))
        assert not self.failures, f"a writer failed by itself: exit codes {self.failures}"
        self.counts["acknowledged"] = sum(map(bool, self.answers.values()))
        return self.counts

    def _crash(self, left):
        """Kill one writer beside a live one, or all at once so that the next has to recover."""
        rng = self.rng
        while len(self.writers) < min(WRITERS, left):
            self._start(f"{self.seed}.{self.counts['writers']}")
        victims = rng.sample(self.writers, rng.choice([1, 1, len(self.writers)]))
        if rng.random() < 0.75:
            victims[0].wait_for_an_answer()
        time.sleep(rng.random() * 0.05)
        self._kill(victims)

    def _kill(self, victims):
        for victim in victims:
            victim.process.kill()
        for victim in victims:
            victim.process.join()
            self._collect(victim, -signal.SIGKILL)
            self.counts["kills"] += 1

    def _finish(self):
        """Kill whoever is left, and let a last writer repeat what got no answer."""
        self._kill(list(self.writers))
        if any(self.answers.values()):  # or there may be no ledger yet
            self.counts.update(trio.run(audit_at_rest, self.location))
        last = self._start(None)
        last.process.join(PATIENCE)
        self._collect(last, 0)

    def _start(self, name):
        repeats = [
            job for job, answer in self.answers.items() if not answer and job_named(job).keyed
        ]
        notes = self.folder / f"{self.counts['writers']}.notes"
        self.counts.update(writers=1, repeats=len(repeats))
        self.writers.append(Writer(self.location, notes, self.workloads, name, repeats))
        return self.writers[-1]

    def _collect(self, writer, exit_code):
        assert writer.process.exitcode is not None, "the last writer did not finish"
        if writer.process.exitcode != exit_code:
            self.failures.append(writer.process.exitcode)
        self.writers.remove(writer)
        for name, answer in read_notes(writer.notes).items():
            earlier = self.answers.get(name)
            assert not (earlier and answer) or earlier == answer, f"{name} got two answers"
            self.answers[name] = earlier or answer
