"""Runs an agent process, and converts its output to events and a report."""
