"""The entry point of the `ask` console script."""

import sys
from typing import NoReturn

from allbeads.cli import main as ab


def main() -> NoReturn:
    """Run `ab ask` with this program's arguments."""
    sys.argv.insert(1, "ask")
    ab.main()
