"""Two-way sync between beads and an external tracker."""
