"""The default routing policy."""
