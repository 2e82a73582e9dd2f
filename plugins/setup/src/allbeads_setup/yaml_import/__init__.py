"""Imports the `config.yaml` of the Rust implementation of AllBeads."""
