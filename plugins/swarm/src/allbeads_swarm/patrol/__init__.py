"""The patrol, which reconciles existing workers and starts new ones."""
