"""A pytest suite for each protocol. Subclass one with a name that starts with `Test`, and define its fixtures."""
