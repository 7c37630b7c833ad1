"""The rules of storage, written once above every provider."""
