"""The chain, through JSON-RPC: keys, the outbox, deployed contracts and signed receipts."""
