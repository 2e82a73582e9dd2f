"""Computes the completion candidates for a partial command line."""

import re
import shlex
from argparse import ONE_OR_MORE, REMAINDER, SUPPRESS, ZERO_OR_MORE, Action
from collections.abc import Mapping
from contextlib import suppress
from itertools import dropwhile
from typing import TypedDict, final

from allbeads.cli.arguments import CommaListAction, CommandParser
from allbeads.errors import AbError
from allbeads.hooks import GROUPS
from allbeads.host import Host
from allbeads.model import EDGE_TYPES, ISSUE_TYPES, STATUSES, Ref
from allbeads.plugins.entries import Entry
from allbeads.screen import CapturingScreen, printable
from allbeads_federation.api import Filter, Fleet, Graph, ask, load_bead_summaries, select_bead_keys

type _Candidates = dict[str, str]
"""Descriptions by candidate."""

_SAFE_CANDIDATE = re.compile(r"[\w@+=:,./-]+")
"""Other candidates are dropped, so that a bead id cannot inject shell syntax into the command line."""
_ENV_ASSIGNMENT = re.compile(r"\w+=")
_CURSOR = "\0"
_MAX_DESCRIPTION_LENGTH = 72
_PATH_METAVARS = ("PATH", "FILE", "FOLDER", "DIR", "BOSS")
_VALUES_BY_DEST = frozendict(status=STATUSES, priority=("0", "1", "2", "3", "4"), type=ISSUE_TYPES)
_MAX_BEADS = 200
_SCHEME = "bead://"


@final
class Completion(TypedDict):
    """The token being completed, whether the shell should complete it as a path, and the candidates."""

    word: str
    files: bool
    candidates: dict[str, str]


def complete_line(host: Host, line: str) -> Completion:
    """Return the completions of the last token of `line`, which ends at the cursor."""
    *preceding, prefix = _split_line(line)
    completer = _Completer(host.derive(screen=CapturingScreen(host.screen)), prefix)
    with suppress(AbError):  # An error message would corrupt the user's prompt.
        completer.complete_command(list(dropwhile(_ENV_ASSIGNMENT.match, preceding))[1:])
    candidates = {
        text: printable(description[:_MAX_DESCRIPTION_LENGTH])
        for text, description in completer.candidates.items()
        if text.startswith(prefix) and _SAFE_CANDIDATE.fullmatch(text)
    }
    return {"word": prefix, "files": completer.expects_path, "candidates": candidates}


def _split_line(line: str) -> list[str]:
    """Split `line` as a shell does. The last token may be empty, or have an unclosed quote."""
    for closing_quote in ("", '"', "'"):
        with suppress(ValueError):
            *preceding, last = shlex.split(line + _CURSOR + closing_quote)
            return [*preceding, last.removesuffix(_CURSOR)]
    return [""]


class _Completer:
    """Collects the candidates for the token that starts with `prefix`."""

    def __init__(self, host: Host, prefix: str) -> None:
        self._host = host
        self._prefix = prefix
        self.candidates: _Candidates = {}
        self.expects_path = False

    def complete_command(self, preceding: list[str]) -> None:
        """Add the subcommands and arguments that may follow the tokens `preceding`."""
        tokens = tuple(dropwhile(lambda token: token in ("help", "--json"), preceding))
        depth = len(tokens)
        entries = {
            tuple(entry.name.split(".")): entry for entry in self._host.plugins.list_entries(GROUPS["ab_commands"])
        }
        for name, entry in entries.items():
            if len(name) > depth and name[:depth] == tokens and name[depth].startswith(self._prefix):
                if len(name) == depth + 1:
                    self.candidates[name[depth]] = self._load_summary(entry)
                else:
                    self.candidates.setdefault(name[depth], "")
        if matching_names := [name for name in entries if name == tokens[: len(name)]]:
            name = max(matching_names, key=len)
            self._complete_argument(entries[name], list(tokens[len(name) :]))
        elif not tokens and self._prefix.startswith("-"):
            self.candidates |= dict.fromkeys(("--help", "--json", "--version"), "")

    def _load_summary(self, entry: Entry) -> str:
        with suppress(AbError):
            return self._host.plugins.load_command(entry).summary
        return ""

    def _complete_argument(self, entry: Entry, tokens: list[str]) -> None:
        command = self._host.plugins.load_command(entry)
        parser = CommandParser(command)
        flag_values: dict[str, str] = {}
        pending_action: Action | None = None
        positional_index = 0
        accepts_flags = True
        for token in parser.join_flag_values(tokens):
            flag, equals, value = token.partition("=")
            pending_action = None
            if accepts_flags and token == "--":
                accepts_flags = False
            elif not (accepts_flags and token.startswith("-")):
                positional_index += 1
            elif (action := parser.flags.get(flag)) and equals:
                flag_values[action.dest] = value
            elif action and action.nargs != 0:
                pending_action = action
        flag, equals, _ = self._prefix.partition("=")
        if pending_action:
            self._complete_value(command.name, pending_action, "", flag_values)
        elif accepts_flags and equals and flag in parser.flags:
            self._complete_value(command.name, parser.flags[flag], flag + equals, flag_values)
        elif accepts_flags and self._prefix.startswith("-"):
            self.candidates |= {
                name: option.help or "" for name, option in parser.flags.items() if option.help != SUPPRESS
            }
        elif action := _find_positional(parser, positional_index):
            self._complete_value(command.name, action, "", flag_values)

    def _complete_value(self, command: str, action: Action, head: str, flag_values: dict[str, str]) -> None:
        if isinstance(action, CommaListAction) and "," in self._prefix:
            head = self._prefix[: self._prefix.rindex(",") + 1]
        self.expects_path = _get_metavar(action) in _PATH_METAVARS
        values = _list_values(self._host, command, action, self._prefix.removeprefix(head), flag_values)
        self.candidates |= {head + value: description for value, description in values.items() if value[:1] != "-"}


def _find_positional(parser: CommandParser, index: int) -> Action | None:
    positionals = [action for action in parser.actions if not action.option_strings]
    for position, action in enumerate(positionals):
        if position == index or action.nargs in (ZERO_OR_MORE, ONE_OR_MORE, REMAINDER):
            return action
    return None


def _list_values(host: Host, command: str, action: Action, prefix: str, flag_values: Mapping[str, str]) -> _Candidates:
    """Infer the values of `action` from its declaration. `flag_values` has the preceding flags by their `dest`."""
    metavar, kind = _get_metavar(action), action.dest
    if action.choices or "|" in metavar:
        return dict.fromkeys(map(str, action.choices or metavar.split("|")), "")
    if metavar in ("REF", "TARGET"):
        return _list_bead_refs(host, prefix, flag_values, closed=command == "reopen")
    if kind == "name" and not action.option_strings:
        kind = command.partition(" ")[0]  # `ab rig remove NAME`
    if kind == "type" and command.startswith("dep "):
        return dict.fromkeys(EDGE_TYPES, "")
    if kind == "context":
        return dict.fromkeys(host.contexts, "")
    if kind == "rig":
        fleet = Fleet(host)
        rigs = fleet.in_context(flag_values.get("context"))
        return {rig.name if "context" in flag_values else fleet.get_unique_name(rig): rig.context for rig in rigs}
    return dict.fromkeys(_VALUES_BY_DEST.get(kind, ()), "")


def _get_metavar(action: Action) -> str:
    return str(action.metavar or action.dest.upper())


def _list_bead_refs(host: Host, prefix: str, flag_values: Mapping[str, str], closed: bool) -> _Candidates:
    ref, context = Ref.parse(prefix), flag_values.get("context")
    if prefix.startswith(_SCHEME[:5]) and not ref.rig:
        fleet = Fleet(host)
        return {f"{_SCHEME}{fleet.get_unique_name(rig)}/": rig.context for rig in fleet.in_context(context)}

    def query_candidates(graph: Graph) -> dict[str, str]:
        def select_keys(condition: str) -> list[int]:
            conditions = [condition, "substr(id, 1, length(:id_prefix)) = :id_prefix"]
            return select_bead_keys(graph, Filter(limit=0), conditions, "id", id_prefix=ref.id)

        keys = select_keys("NOT live" if closed else "live") or select_keys("TRUE")
        # A truncated list includes the last id, or the shell would insert a prefix that only the first ids share.
        beads = load_bead_summaries(graph, [*keys[: _MAX_BEADS - 1], *keys[-1:]]).values()
        return {Ref(ref.rig, bead["id"]).display_form: str(bead["title"]) for bead in beads}

    return ask(host, query_candidates, context=context, rig=ref.rig or flag_values.get("rig"))
