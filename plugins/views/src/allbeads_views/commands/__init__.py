"""The commands `ab graph`, `ab tui` and `ab view`."""
