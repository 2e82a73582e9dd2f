"""Commands: each parses its arguments, calls one use case and renders the result."""
