"""Shell completion. Each shell's script calls `ab` for candidates, so they reflect the installed plugins."""
