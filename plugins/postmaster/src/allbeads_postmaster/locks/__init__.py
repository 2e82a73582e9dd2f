"""File locks: how paths are normalized, when two locks conflict, and the table of each rig."""
