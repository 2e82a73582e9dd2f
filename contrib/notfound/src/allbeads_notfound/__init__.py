"""A nudger for an agent that keeps calling a program that is not installed."""
