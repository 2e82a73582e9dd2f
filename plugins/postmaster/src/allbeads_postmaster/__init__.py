"""Mail and file locks. Each operation is a generator of steps, which the commands and the servers both run."""
