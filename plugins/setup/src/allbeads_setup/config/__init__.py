"""`ab config`: reads and changes individual settings."""
