"""Flags that `ab mail` and `ab lock` share."""

from argparse import ArgumentParser


def add_agent_flag(parser: ArgumentParser) -> None:
    """Add `--as`, which is stored as `agent`."""
    parser.add_argument("--as", dest="agent", metavar="NAME@RIG", help="who you are; default AB_AGENT, else the user")
