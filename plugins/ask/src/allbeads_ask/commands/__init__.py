"""The `ab ask` commands, which are also installed as the program `ask`."""
