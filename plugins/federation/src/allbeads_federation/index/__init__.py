"""A disposable SQLite cache of all stores, which is refreshed before every query."""
