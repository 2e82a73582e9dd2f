"""A dashboard tab that lists the beads with the oldest updates, and a theme."""
