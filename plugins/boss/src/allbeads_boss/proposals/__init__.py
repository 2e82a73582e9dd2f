"""Plans for the epics of a Boss: validation, storage, and the beads that an approval creates."""
