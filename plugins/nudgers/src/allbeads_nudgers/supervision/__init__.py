"""Supervision of a turn, and escalation when its agent is stuck."""
