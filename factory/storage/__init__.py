"""Keep a home's data for good: its format, the place of its ledger, and its backups."""
