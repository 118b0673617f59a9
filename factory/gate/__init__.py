"""Judge sources on history: the search span, then the sealed holdout."""
