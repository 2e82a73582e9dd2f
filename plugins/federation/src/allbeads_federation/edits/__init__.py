"""Write operations. Each routes a change to the store that holds the bead, and returns JSON data."""
