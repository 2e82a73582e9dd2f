"""Role definitions, and the layout of the `agents/` and `shared/` directories."""
