"""Detects stuck coding agents and escalates until they make progress."""

# In seconds. They are defined here so that the overseer can check $AB_IDLE_TIMEOUT without importing pydantic.
MIN_IDLE_TIMEOUT = 0.1
MAX_IDLE_TIMEOUT = 86400
