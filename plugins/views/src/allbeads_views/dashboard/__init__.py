"""The terminal dashboard, built on Textual."""
