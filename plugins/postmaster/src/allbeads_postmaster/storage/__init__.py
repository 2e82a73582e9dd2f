"""Mail stores, their transactions, and the runners that execute an operation's steps."""
