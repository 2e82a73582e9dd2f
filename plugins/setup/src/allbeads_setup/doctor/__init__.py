"""`ab doctor`: runs the checks of every plugin, and defines the general ones."""
