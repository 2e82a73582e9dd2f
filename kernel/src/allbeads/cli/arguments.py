"""The argument parser of a command, and argument types that commands share."""

import argparse
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NoReturn

from allbeads.errors import UsageError, suggest_spelling
from allbeads.protocols.commands import Command

_SECONDS_BY_UNIT = frozendict(s=1, m=60, h=3600, d=86400, w=604800)
_DURATION_PATTERN = (
    r"(\d{0,12}\.?\d{1,12}) ?(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?|w(?:eeks?)?) ?"
)


class CommandParser(argparse.ArgumentParser):
    """A command's parser. It raises UsageError instead of exiting."""

    def __init__(self, command: Command) -> None:
        # With a width given, argparse does not import shutil.
        formatter = partial(argparse.HelpFormatter, width=80, max_help_position=30)
        super().__init__(
            f"ab {command.name}",
            description=command.summary + ".",
            formatter_class=formatter,
            allow_abbrev=False,
            add_help=False,
            color=False,  # `Screen` would replace the escape sequences, as it does all control characters
        )
        self.actions: list[argparse.Action] = []
        """Every argument, in the order of its declaration."""
        self.flags: dict[str, argparse.Action] = {}
        """The optional arguments, by option string."""
        self._record_actions(self)
        command.arguments(self)
        self.add_argument("--json", action="store_true", help="print one JSON value")
        self.add_argument("-h", "--help", action="store_true", help="show this help")

    def _record_actions[Container](self, container: Container) -> Container:
        """Record what is added through `container` or its groups, since argparse has no public list of actions."""

        def record_action(action: argparse.Action) -> argparse.Action:
            self.actions.append(action)
            self.flags |= dict.fromkeys(action.option_strings, action)
            return action

        _intercept_result(container, "add_argument", record_action)
        _intercept_result(container, "add_argument_group", self._record_actions)
        _intercept_result(container, "add_mutually_exclusive_group", self._record_actions)
        return container

    def join_flag_values(self, args: Sequence[str]) -> Iterator[str]:
        """Rewrite each `--flag value` as `--flag=value`, so that a value may start with a dash, as in bd."""
        remaining = iter(args)
        for argument in remaining:
            if argument == "--":
                yield from (argument, *remaining)
            elif (
                argument in self.flags
                and self.flags[argument].nargs is None
                and (value := next(remaining, None)) is not None
            ):
                yield f"{self.flags[argument].option_strings[-1]}={value}"
            else:
                yield argument

    def parse(self, args: Sequence[str]) -> argparse.Namespace:
        """Parse the output of `join_flag_values`. Raise UsageError if an argument is invalid or unrecognized."""
        end = args.index("--") if "--" in args else len(args)
        flags = [argument for argument in args[:end] if self._is_flag(argument)]
        positionals = [*(argument for argument in args[:end] if not self._is_flag(argument)), *args[end + 1 :]]
        # The flags go first, because argparse misassigns positionals that have flags between them.
        arguments, unrecognized = self.parse_known_args([*flags, "--", *positionals] if positionals else flags)
        unrecognized = [argument for argument in unrecognized if argument != "--"]
        if unrecognized:
            hint = suggest_spelling(unrecognized[0].partition("=")[0], self.flags) or f"See `{self.prog} --help`."
            raise UsageError(f"`{self.prog}` does not take `{unrecognized[0]}`.", hint)
        return arguments

    def _is_flag(self, argument: str) -> bool:
        return argument.startswith("-") and argument != "-" and not any(map(str.isspace, argument.partition("=")[0]))

    def error(self, message: str) -> NoReturn:
        """Raise UsageError."""
        raise UsageError(f"{message[0].upper()}{message[1:]}.", f"See `{self.prog} --help`.")


def _intercept_result(instance: object, method_name: str, callback: Callable[[Any], Any]) -> None:
    method = getattr(instance, method_name)
    setattr(instance, method_name, lambda *args, **kwargs: callback(method(*args, **kwargs)))


def parse_count(text: str) -> int:
    """Parse a non-negative integer. For use as the `type` of an argument."""
    if not text.isdecimal() or len(text) > 12:
        raise argparse.ArgumentTypeError(f"`{text}` is not a whole number from 0 up")
    return int(text)


def parse_duration(text: str) -> float:
    """Parse a duration such as `90`, `30 min`, `1h30m` or `2d` into seconds. For use as the `type` of an argument."""
    normalized = text.strip().lower()
    if re.fullmatch(r"\d{0,12}\.?\d{1,12}", normalized):
        return float(normalized)
    if not re.fullmatch(f"(?>{_DURATION_PATTERN}){{1,5}}", normalized):
        raise argparse.ArgumentTypeError(f"`{text}` is not a length of time; write seconds, or 30m, 2h or 1d")
    return sum(float(number) * _SECONDS_BY_UNIT[unit[0]] for number, unit in re.findall(_DURATION_PATTERN, normalized))


class CommaListAction(argparse.Action):
    """Collects the values of a repeatable flag into a list, splitting each at commas."""

    def __call__(self, parser: object, namespace: argparse.Namespace, values: Any, option: str | None = None) -> None:
        items = [item.strip() for item in values.split(",") if item.strip()]
        setattr(namespace, self.dest, [*(getattr(namespace, self.dest) or ()), *items])
