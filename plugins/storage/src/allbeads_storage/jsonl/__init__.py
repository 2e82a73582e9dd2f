"""Stores whose source of truth is a JSONL file."""
