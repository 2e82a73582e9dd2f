"""The config file: its schema, validation, caching and editing."""
