"""Storage providers, and the protocol for writing another."""

from .._model.records import Address, Cell, Extent, Record, Stamp, Tip, tombstone
from .memory import MemoryProvider
from .paging import PAGE_BYTES
from .postgres import PostgresProvider
from .protocol import Busy, Damaged, Provider, Reader, Setback, Uncertain, Writer, extent, vacancies
from .sqlite import SQLiteProvider

__all__ = [
    "PAGE_BYTES",
    "Address",
    "Busy",
    "Cell",
    "Damaged",
    "Extent",
    "MemoryProvider",
    "PostgresProvider",
    "Provider",
    "Reader",
    "Record",
    "SQLiteProvider",
    "Setback",
    "Stamp",
    "Tip",
    "Uncertain",
    "Writer",
    "extent",
    "tombstone",
    "vacancies",
]
