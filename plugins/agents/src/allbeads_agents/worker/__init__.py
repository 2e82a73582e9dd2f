"""The socket through which a sandboxed worker reaches mail, locks and beads."""
