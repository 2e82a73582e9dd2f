"""A gate against conflict markers, breakpoints and focused tests."""
