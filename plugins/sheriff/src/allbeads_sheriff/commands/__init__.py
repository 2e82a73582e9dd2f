"""The `ab sheriff` and `ab sync` commands."""
