"""Read operations on the graph. Those that take a host return JSON data; the others run inside `ask`."""
