"""Joins the stores of all rigs into one graph of beads. Other plugins import `allbeads_federation.api`."""
