"""The entry point of `python -m allbeads`."""

from allbeads.cli.main import main

main()
