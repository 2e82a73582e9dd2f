"""The daemon: its main loop, process control, state files, status and service definition."""
