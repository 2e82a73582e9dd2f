"""Votes and replays, which ask several questions concurrently and in isolation."""
