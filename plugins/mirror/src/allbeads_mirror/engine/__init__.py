"""The sync engine: lists the trackers, matches items with beads, then pulls and pushes changes."""
