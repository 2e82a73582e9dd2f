"""Runs one turn of a coding agent in a sandbox, for the relay, the swarm's planner and `ask`."""
