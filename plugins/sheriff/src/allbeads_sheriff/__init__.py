"""The Sheriff: the daemon that runs the installed phases, and `ab sync`."""
