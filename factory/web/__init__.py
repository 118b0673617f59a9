"""The server: its API, its pages and its guards."""
