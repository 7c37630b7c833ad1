"""What a seed decides before anything runs."""

import attrs

import statesman_actors as sa

from .values.domain import LOG, NOTE, PATHS, RATE

_WEIGHTS = {"values": 4, "derived": 2, "actors": 3, "churn": 5}
WORKLOADS = *_WEIGHTS, "releases"  # the last is small, so it only ever joins others
TWISTS = "mixed", "skewed", "rewinds", "single_use"


class Plan:
    """Each seed turns on a few features and troubles, so that each gets runs to itself."""

    def __init__(self, rng, twists, only=None):
        pick = rng.choice
        drawn = rng.choices([*_WEIGHTS], [*_WEIGHTS.values()], k=pick([1, 1, 2, 2, 3, 6]))
        self.workloads = [name for name in WORKLOADS if name in (only or drawn)]

        def sometimes(chance):
            return rng.random() < chance

        self.processes = pick([1, 2, 2, 2, 3])
        self.shared = self.processes > 1 or sometimes(0.5)
        self.single_writer = self.shared and sometimes(0.1)
        self.follower = self.processes == 3 and sometimes(0.3)
        self.callers, self.calls = pick([(3, 14), (5, 9), (8, 6)])
        self.pause = pick([0, 0.003, 0.03])
        self.paths = pick([PATHS, (LOG,), (RATE,), (RATE,), rng.sample(PATHS, 2)])
        self.partitions = pick([["a"], ["a", "b"], ["a", "ab", "b"]])
        self.cancellations = pick([0, 0.1, 0.4])
        self.restarts = pick([0, 0, 1, 3])
        self.keys = pick([0, 0.2, 0.6])

        self.slowness = pick([0, 0.2, 0.6])
        self.failures = pick([0, 0, 0.02, 0.15])
        self.outages = 0.2 if self.failures and sometimes(0.15) else 0
        self.hogs = self.shared and sometimes(0.1)
        self.neighbours = not self.single_writer and (self.shared or not self.restarts)
        self.neighbours &= sometimes(0.2)
        self.peeks = pick([0, 0.7, 1, 1])
        self.keeps_lock = sometimes(0.5)
        self.retention = pick(
            [sa.Retention()] * 5
            + [sa.Retention(revisions=2), sa.Retention(positions=6), sa.Retention(seconds=0.05)]
        )

        self.idle_timeout = pick([0.002, 0.05, 60])
        self.max_active = pick([1, 2, 100])
        self.mailbox_size = pick([1, 2, 100])
        self.idempotency_window = pick([0.05, 86_400, 86_400])

        self.loader_faults = pick([0, 0.1, 0.5])
        self.nested_loads = pick([0, 0, 0.4])
        self.freshness = sa.Freshness(pick([0.005, 0.05, 60]), pick([0, 0.05]), pick([0.05, 1e6]))
        self.refresh = sa.Refresh(
            timeout=0.3,
            backoff=0.02,
            max_backoff=0.1,
            max_concurrent=pick([None, 1]),
            on_signals=["news"],
            every=0.1 if sometimes(0.1) else None,
            warm=["a"] if sometimes(0.1) else [],
            across_processes=sometimes(0.4),
        )
        self.tight = sometimes(0.35)
        self.secrets, self.skip_unchanged = [NOTE] * sometimes(0.3), sometimes(0.4)
        self.consumes = sometimes(0.25)
        self._twist(twists)
        self.timer = twists.choice(["single", "named"])
        self.batches = twists.choice([None, None, None, None, "direct", "direct", "wrapped"])
        self.batch_size = twists.choice([2, 100])
        self.retry_after = twists.choice([0, 0, 0.3])
        self.repairs = twists.choice([0, 0, 0.2, 0.5]) if self.shared else 0
        self.hurried = "churn" in self.workloads and twists.random() < 0.7
        if not only and twists.randrange(6) == 5:
            self.workloads.append("releases")
        self.neighbours &= "values" in self.workloads
        self.lasting_keys = self.keys if self.idempotency_window > 1 else 0
        self.calls = max(3, self.calls // len(self.workloads))
        self._draw_options(twists)

    def _draw_options(self, rng):
        """The less common arguments of declarations and calls."""
        self.on_error = rng.random() < 0.4
        self.validates, self.own_codec = rng.random() < 0.5, rng.random() < 0.5
        self.own_retention = {}  # by path
        if rng.random() < 0.25:
            limits = {"revisions": 3}, {"payload_bytes": 25}, {"positions": 4}, {"seconds": 0.1}
            self.own_retention[rng.choice(self.paths)] = sa.Retention(**rng.choice(limits))
        more = rng.choice([{}] * 6 + [{"payload_bytes": 40}, {"revert_only": True}])
        if "churn" not in self.workloads:  # its checks of the past know neither
            self.retention = attrs.evolve(self.retention, **more)
        self.on_first_read, self.when_stale = rng.random() < 0.6, rng.random() < 0.6
        self.optional = rng.random() < 0.5

    def _twist(self, rng):
        """Over half of the seeds get one or more of these, and what each needs to bite."""
        pick = rng.choice
        self.mixed, self.skewed, self.rewinds, self.single_use = (
            rng.random() < 0.2 for _ in TWISTS
        )
        self.jumps = 0
        if self.mixed:  # processes declare, consume and hide different states, of different types
            self.processes = max(self.processes, 2)
            self.restarts = self.restarts or pick([0, 1, 3])  # only a restart adds a field
            self.paths = pick([PATHS, (LOG, NOTE), rng.sample(PATHS, 3)])
            self.consumes = pick([True, True, False])
            self.secrets = pick([[], [NOTE]])
        if self.skewed:  # each process has a clock of its own
            self.jumps = pick([0, 1, 3] if self.processes > 1 else [1, 3])
            self.retention = pick([self.retention, self.retention, sa.Retention(seconds=0.05)])
        if self.rewinds:  # storage goes back to a copy from before one of its first commits
            self.copied_before = rng.randint(1, 12 * len(self.workloads))
            self.consumes |= pick([True, False, False])
        if self.single_use:  # loads cannot be repeated
            self.paths = self.paths if RATE in self.paths else (*self.paths, RATE)
            if pick([True, False]):
                self.secrets = [*self.secrets, RATE]
            else:
                self.refresh = attrs.evolve(self.refresh, repeatable=False)
        self.shared |= self.mixed or self.rewinds

    def __repr__(self):
        return " ".join(f"{name}={value}" for name, value in vars(self).items())

    def prunes(self, *paths):
        own = any(path in self.secrets or path in self.own_retention for path in paths)
        return bool(self.retention) or own

    def retentions(self, path):
        """A record may go once it is past a limit of either."""
        return self.retention, self.own_retention.get(path, sa.Retention())
