"""`ab mail` and `ab lock`, which work without a server."""
