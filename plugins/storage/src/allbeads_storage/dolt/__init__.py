"""Stores whose source of truth is a Dolt database, which only bd may open."""
