"""Pastes from the web: stored first, and then each finished once."""
