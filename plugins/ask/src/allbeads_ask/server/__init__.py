"""The background process that answers the queued questions of one role."""
