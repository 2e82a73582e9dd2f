"""Reconciles the findings of a scan with the beads in a store."""
