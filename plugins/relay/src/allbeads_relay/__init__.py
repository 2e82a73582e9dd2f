"""Takes one bead from its plan to a reviewed change that the user can merge."""
