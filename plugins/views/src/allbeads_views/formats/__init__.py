"""Output formats for a `Picture`: HTML, SVG, DOT, Mermaid and terminal text."""
