"""Snapshots and branches: copies of `agents/` and `shared/` under `.snapshots/`."""
