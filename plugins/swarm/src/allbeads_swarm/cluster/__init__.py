"""Coordination between the machines that share a context."""
