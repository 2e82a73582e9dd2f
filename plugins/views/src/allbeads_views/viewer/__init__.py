"""The browser viewer: its HTTP server and its static page."""
