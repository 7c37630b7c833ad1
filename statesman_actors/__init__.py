"""Typed, durable state that says how fresh it is, for Trio, asyncio and threads."""

from ._admin.backup import Backup
from ._admin.verify import Verification
from ._hosts import Portal, export, open_portal, open_root, restore, verify
from ._ledger.stuck import Stuck
from ._model.declarations import State
from ._model.derived import Derived
from ._model.errors import (
    CommitUnknownError,
    ConcurrencyError,
    DeclarationError,
    HistoryNotRetainedError,
    IdempotencyMismatchError,
    InvalidValueError,
    LoaderCycleError,
    ProviderError,
    ReadOnlyError,
    RetryAfter,
    SchemaError,
    StatesmanError,
    WriterChangedError,
)
from ._model.events import (
    ActivationEvent,
    CommitEvent,
    ConflictEvent,
    ConsumerLag,
    Event,
    EvictionEvent,
    FailingLoads,
    FaultEvent,
    Health,
    LoadEvent,
    Problem,
    Statistics,
    StorageErrorEvent,
)
from ._model.manifest import Manifest
from ._model.policies import (
    Capabilities,
    Codec,
    Effect,
    Freshness,
    Loaded,
    Read,
    Refresh,
    Retention,
    Timer,
)
from ._model.queries import Between
from ._model.records import Operation
from ._model.snapshots import Fault, Snapshot, StateUnavailableError
from ._model.status import Status
from ._model.steps import Ask, Context, Send, Step
from ._runtime.changes.feed import Feed
from ._runtime.changes.page import Change
from ._runtime.changes.watch import RootWatch, Watch
from ._runtime.contexts import EffectContext, LoadContext
from ._runtime.derived.context import DerivedContext
from ._runtime.derived.watch import DerivedWatch
from ._runtime.derived_handle import DerivedHandle
from ._runtime.handle import Handle
from ._runtime.loaders import batched, fan_in, optional
from ._runtime.root import Root
from ._runtime.writes.capture import Capture
from ._runtime.writes.transaction import Transaction
from .providers import MemoryProvider, PostgresProvider, Provider, SQLiteProvider

__all__ = [
    "ActivationEvent",
    "Ask",
    "Backup",
    "Between",
    "Capabilities",
    "Capture",
    "Change",
    "Codec",
    "CommitEvent",
    "CommitUnknownError",
    "ConcurrencyError",
    "ConflictEvent",
    "ConsumerLag",
    "Context",
    "DeclarationError",
    "Derived",
    "DerivedContext",
    "DerivedHandle",
    "DerivedWatch",
    "Effect",
    "EffectContext",
    "Event",
    "EvictionEvent",
    "FailingLoads",
    "Fault",
    "FaultEvent",
    "Feed",
    "Freshness",
    "Handle",
    "Health",
    "HistoryNotRetainedError",
    "IdempotencyMismatchError",
    "InvalidValueError",
    "LoadContext",
    "LoadEvent",
    "Loaded",
    "LoaderCycleError",
    "Manifest",
    "MemoryProvider",
    "Operation",
    "Portal",
    "PostgresProvider",
    "Problem",
    "Provider",
    "ProviderError",
    "Read",
    "ReadOnlyError",
    "Refresh",
    "Retention",
    "RetryAfter",
    "Root",
    "RootWatch",
    "SQLiteProvider",
    "SchemaError",
    "Send",
    "Snapshot",
    "State",
    "StateUnavailableError",
    "StatesmanError",
    "Statistics",
    "Status",
    "Step",
    "StorageErrorEvent",
    "Stuck",
    "Timer",
    "Transaction",
    "Verification",
    "Watch",
    "WriterChangedError",
    "batched",
    "export",
    "fan_in",
    "open_portal",
    "open_root",
    "optional",
    "restore",
    "verify",
]
