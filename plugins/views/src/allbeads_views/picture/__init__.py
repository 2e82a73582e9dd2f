"""Selection of the beads in a `Picture`, and their layered (Sugiyama-style) layout."""
