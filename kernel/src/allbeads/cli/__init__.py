"""The `ab` program: command lookup, argument parsing and output."""
