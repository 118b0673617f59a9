"""The meter: what runs cost, who has paid, and payments over x402."""
