"""Detects a project's gates from its files, without running any of its code."""
