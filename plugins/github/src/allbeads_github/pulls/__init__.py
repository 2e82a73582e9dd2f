"""Delivers runs as pull requests, and polls those for feedback and merges."""
