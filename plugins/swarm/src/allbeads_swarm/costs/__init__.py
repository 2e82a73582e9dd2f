"""Cost accounting for agent turns, and spending limits."""
