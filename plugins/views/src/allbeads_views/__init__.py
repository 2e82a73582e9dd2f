"""Views of the bead graph: a terminal dashboard, export formats and a browser viewer."""
