"""Setup commands: the init wizard, config editing, diagnostics, the demo, scaffolding and guidance for agents."""
