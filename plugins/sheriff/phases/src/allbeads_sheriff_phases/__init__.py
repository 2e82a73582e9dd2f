"""The built-in Sheriff phases. `poll`, `diff`, `sync`, `publish` and `mail` are each an entry point."""
