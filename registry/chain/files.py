"""What a chain keeps in its home's folder. Naming these loads no web3."""

KEYS, DEV_CHAIN, OUTBOX_LOCK = "keys", "chain.sqlite", "outbox.lock"
