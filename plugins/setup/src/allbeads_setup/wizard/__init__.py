"""`ab init`: builds the config from a directory scan, a legacy config and the user's answers."""
