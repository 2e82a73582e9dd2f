"""Runs any coding agent that implements the Agent Client Protocol (ACP)."""
