"""Runs one command line. Only the module of the selected command is imported."""

import json
from collections.abc import Sequence
from itertools import takewhile
from typing import Any
lazy from importlib.metadata import version

from allbeads.cli.arguments import CommandParser
from allbeads.errors import AbError, ExitCode, NotFoundError, UsageError, convert_os_error
from allbeads.hooks import GROUPS
from allbeads.host import Host
from allbeads.plugins.entries import Entry
from allbeads.protocols.commands import Command, Group
lazy from allbeads.cli.help import (
    build_unknown_command_error,
    format_subcommands,
    list_commands,
    render_overview,
    suggest_subcommand,
)

_EXIT_INTERRUPTED = 130
_MAX_COMMAND_DEPTH = 3


class Invocation:
    """One execution of `ab` with the arguments `args`, which exclude the program's name."""

    def __init__(self, host: Host, args: Sequence[str]) -> None:
        self._host = host
        self._args = list(args)
        self._as_json = "--json" in _list_before_separator(args)
        self._command: Command | None = None

    def run(self) -> int:
        """Run the command, print its result or error, and return the exit code.

        An unexpected exception propagates only if AB_DEBUG is set.
        """
        try:
            return self._dispatch()
        except KeyboardInterrupt:
            return _EXIT_INTERRUPTED
        except BrokenPipeError:
            raise
        except AbError as error:
            return self._report_error(error)
        except OSError as error:
            return self._report_error(convert_os_error(error))
        except Exception as error:
            if self._host.env.get("AB_DEBUG"):
                raise
            hint = "This is a bug in AllBeads or a plugin. Run it again with AB_DEBUG=1 and report the traceback."
            return self._report_error(AbError(f"Unexpected {type(error).__name__}: {error}", hint))

    def _dispatch(self) -> int:
        if any(
            "\ud800" <= character <= "\udfff"
            for argument in self._args
            if not argument.isascii()
            for character in argument
        ):
            raise UsageError("An argument is not valid UTF-8.", "Check the terminal's encoding.")
        candidates = (argument for argument in self._args if argument != "--json")
        names = list(takewhile(lambda argument: not argument.startswith("-"), candidates))
        if names[:1] == ["help"]:
            self._args.remove(names.pop(0))
            self._args.append("--help")
        entry = self._find_command(names)
        if entry is None:
            command = self._build_fallback_command(names)
            return self._print_result(command, command.run(self._host, CommandParser(command).parse([])))
        for name in entry.name.split("."):
            self._args.remove(name)
        command = self._command = self._host.plugins.load_command(entry)
        parser = CommandParser(command)
        args = list(parser.join_flag_values(self._args))
        self._as_json = "--json" in _list_before_separator(args)
        if {"-h", "--help"} & set(_list_before_separator(args)):
            usage = command._replace(render=lambda screen, result: screen.text(result["help"]), exit_code=lambda _: 0)
            return self._print_result(
                usage, {"help": parser.format_help() + format_subcommands(self._host, entry.name)}
            )
        try:
            return self._print_result(command, command.run(self._host, parser.parse(args)))
        except (UsageError, NotFoundError) as error:
            error.hint = f"{suggest_subcommand(self._host, entry.name, names)} {error.hint}".strip()
            raise

    def _find_command(self, names: list[str]) -> Entry | None:
        """Return the entry point whose name matches the longest prefix of `names`."""
        enabled = self._host.plugins.list_entries(GROUPS["ab_commands"])
        disabled = self._host.plugins.list_disabled_entries(GROUPS["ab_commands"])
        for length in range(min(len(names), _MAX_COMMAND_DEPTH), 0, -1):
            prefix = names[:length]
            matches = [entry for entry in enabled if entry.name.split(".") == prefix]
            if len(matches) > 1:
                distributions = " and ".join(entry.distribution for entry in matches)
                raise AbError(f"{distributions} both provide `ab {' '.join(prefix)}`.", "Uninstall one of them.")
            # Loading a disabled command raises an error that says how to enable it.
            matches = matches or [entry for entry in disabled if entry.name.split(".") == prefix]
            if matches:
                return matches[0]
        return None

    def _build_fallback_command(self, names: list[str]) -> Command:
        """Return a command that prints the version or a list of commands, or raise UsageError."""
        unexpected = [argument for argument in self._args if argument not in (*names, "--json", "--help", "-h")]
        if not names and unexpected == ["--version"]:
            return Command(
                "", Group.SET_UP, "", lambda *_: _get_version(), lambda screen, result: screen.line(result["version"])
            )
        commands = list_commands(self._host, *names) if len(names) < 2 else []
        if names and not commands:
            raise build_unknown_command_error(self._host, names)
        if unexpected:
            raise UsageError(f"`{unexpected[0]}` must come after a command.", "`ab --help` lists the commands.")
        return Command("", Group.SET_UP, "", lambda *_: commands, render_overview)

    def _print_result(self, command: Command, result: Any) -> int:
        if result is None:
            return ExitCode.DONE
        if self._as_json:
            self._print_json(result)
        else:
            command.render(self._host.screen, result)
        self._host.screen.out.flush()
        for footnote in self._host.screen.footnotes:
            self._host.screen.note(footnote)
        return command.exit_code(result)

    def _report_error(self, error: AbError) -> int:
        if self._as_json:
            self._print_json(error.as_json())
        else:
            self._host.screen.out.flush()
            for line in filter(None, (f"error: {error.message}", error.hint)):
                self._host.screen.note(line)
        return self._command.failure_code(error) if self._command else error.exit_code

    def _print_json(self, value: Any) -> None:
        # The default ASCII escaping keeps control characters in user text away from the terminal.
        out = self._host.screen.out
        out.write(json.dumps(value, indent=2 if out.isatty() else None, check_circular=False))
        out.write("\n")


def _list_before_separator(args: Sequence[str]) -> list[str]:
    return list(takewhile(lambda argument: argument != "--", args))


def _get_version() -> dict[str, str]:
    return {"version": version("allbeads-kernel")}
