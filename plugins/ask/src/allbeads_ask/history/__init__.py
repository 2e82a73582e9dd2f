"""The event log, decisions, file change detection and provenance."""
