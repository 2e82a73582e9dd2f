"""Selection of the workers to start. It changes no state, so a dry run gives the same result as a patrol."""
