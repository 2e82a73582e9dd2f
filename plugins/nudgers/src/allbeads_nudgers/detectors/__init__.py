"""The built-in nudgers, one per module. None of them calls a model."""
