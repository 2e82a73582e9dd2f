"""Synchronizes a Markdown checklist with the beads of a rig."""
