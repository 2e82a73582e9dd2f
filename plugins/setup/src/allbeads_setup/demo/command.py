"""The `ab demo` command."""

import os
import shlex
from argparse import ArgumentParser, Namespace
from tempfile import TemporaryDirectory

from allbeads.errors import AbError
from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.protocols.commands import Command, Group
from allbeads.screen import Screen, printable
lazy from allbeads_setup.demo.tour import Tour, TourResult, build_xdg_environment


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--dir", metavar="DIR", help="keep the repositories in this new directory, to explore them")


def _run_command(host: Host, arguments: Namespace) -> TourResult:
    if arguments.dir is None:
        with TemporaryDirectory(prefix="allbeads-demo-") as directory:
            return Tour(host, directory, quiet=arguments.json).run() | {"folder": None}
    directory = host.paths.expand(arguments.dir, host.cwd)
    if os.path.exists(directory) and os.listdir(directory):
        raise AbError(f"{directory} is not empty.", "Name a new directory.")
    return Tour(host, directory, quiet=arguments.json).run()


def _render_result(screen: Screen, result: TourResult) -> None:
    if result["left_out"]:
        screen.line(result["left_out"])
    if result["folder"]:
        variables = " ".join(
            f"{name}={shlex.quote(path)}" for name, path in build_xdg_environment(result["folder"]).items()
        )
        screen.line("To explore these repositories:")
        screen.out.write(f"  {printable(variables)} ab ready\n")  # Not wrapped, so that it can be copied.
    screen.line("Now run `ab ready` in one of your own repositories, or in the directory above them.")


@hookimpl
def ab_commands() -> list[Command]:
    """Return the `demo` command."""
    return [
        Command(
            "demo",
            Group.SET_UP,
            "See the main job on generated repositories",
            _run_command,
            _render_result,
            _add_arguments,
        )
    ]
