"""Scans the files of a repository for findings."""
