"""SQLite: originals, the ledger and search. Nothing outside this package knows SQL."""
