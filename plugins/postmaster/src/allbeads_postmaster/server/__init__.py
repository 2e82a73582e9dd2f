"""The Postmaster's server: a Unix socket, an HTTP API, an event stream and MCP."""
