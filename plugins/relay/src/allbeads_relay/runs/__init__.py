"""Run state and its storage. `repository.RunRepository` is the entry point."""
