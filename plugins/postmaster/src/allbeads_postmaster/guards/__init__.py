"""Guards: hooks for git, Claude Code and Codex that enforce locks on agents that do not request them."""
