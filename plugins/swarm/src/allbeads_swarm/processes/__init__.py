"""Worker processes: launching one, its entry point, and recovery after it fails."""
