"""The flags and exit codes that the relay commands share."""

from argparse import ArgumentParser, Namespace
from collections.abc import Mapping

from allbeads_agents.api import EXIT_CODES
lazy from allbeads_relay.project.loader import AdapterSelection


def add_adapter_arguments(parser: ArgumentParser) -> None:
    """Add `--adapter-file` and `--adapter`."""
    parser.add_argument("--adapter-file", metavar="PATH", help="use this adapter in place of the project's")
    parser.add_argument("--adapter", metavar="NAME", help="use a bundled adapter in place of the project's")


def get_adapter_selection(arguments: Namespace) -> AdapterSelection:
    """Return the values of the flags from `add_adapter_arguments`."""
    return AdapterSelection(arguments.adapter_file, arguments.adapter)


def get_exit_code(result: Mapping[str, object]) -> int:
    """Return the exit code for the `status` of a command's result."""
    return EXIT_CODES[str(result["status"])]
