"""Mail, locks and beads as MCP tools, over stdio or streamable HTTP.

A tool function's name, parameters and docstring are what clients see.
"""
