"""The `ab relay` commands: argument parsing and rendering."""
