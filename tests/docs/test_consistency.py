"""The commands of all plugins use consistent flags, help and errors."""

import time
from argparse import ArgumentTypeError

import pytest

from allbeads.cli.arguments import CommandParser, parse_count, parse_duration
from allbeads.protocols.commands import Group
from allbeads_swarm.commands.time_arguments import parse_future_time, parse_past_time
from tests.docs.pages import load_commands

COMMANDS = load_commands()
FLAGS = [(name, action) for name, command in COMMANDS.items() for action in CommandParser(command).actions]
SHARED_FLAG_ATTRIBUTES = {
    "--context": {"option_strings": ["--context"], "metavar": "NAME", "nargs": None},
    "--rig": {"option_strings": ["--rig"], "metavar": "NAME", "nargs": None},
    "--limit": {"option_strings": ["-n", "--limit"], "metavar": "N", "type": parse_count},
    "--dry-run": {"option_strings": ["--dry-run"], "const": True, "default": False},
    "--force": {"option_strings": ["-f", "--force"], "const": True, "default": False},
    "--yes": {"option_strings": ["-y", "--yes"], "const": True, "default": False},
    "--timeout": {"option_strings": ["--timeout"], "metavar": "TIME", "type": parse_duration},
    "--ttl": {"option_strings": ["--ttl"], "metavar": "TIME", "type": parse_duration},
}
FORBIDDEN_SYNONYMS = {
    "--ctx",
    "--repo",
    "--max",
    "--count",
    "--lines",
    "--last",
    "--dryrun",
    "--preview",
    "--overwrite",
}


def test_every_flag_and_argument_has_help():
    assert [(name, action.dest) for name, action in FLAGS if not action.help] == []


@pytest.mark.parametrize("flag", SHARED_FLAG_ATTRIBUTES)
def test_shared_flag_is_defined_consistently(flag):
    attributes_by_command = {
        name: {key: getattr(action, key) for key in SHARED_FLAG_ATTRIBUTES[flag]}
        for name, action in FLAGS
        if flag in action.option_strings
    }
    assert attributes_by_command
    assert {
        name: attributes
        for name, attributes in attributes_by_command.items()
        if attributes != SHARED_FLAG_ATTRIBUTES[flag]
    } == {}


def test_shared_flags_have_no_synonyms():
    for name, action in FLAGS:
        assert FORBIDDEN_SYNONYMS.isdisjoint(action.option_strings), name
        assert "-n" not in action.option_strings or "--limit" in action.option_strings, name


def test_duration_flags_accept_units():
    duration_flags = [(name, action) for name, action in FLAGS if action.metavar in ("TIME", "SECONDS", "DURATION")]
    assert len(duration_flags) > 8
    for name, action in duration_flags:
        assert action.metavar == "TIME", name
        assert all(action.type(text) > 0 for text in ("90s", "5m", "1H", "1h30m", "2 hours")), name


@pytest.mark.parametrize(
    ("text", "expected"), [("90", 90), (".5", 0.5), (" 30 min ", 1800), ("1h30m", 5400), ("1.5H", 5400), ("1w", 604800)]
)
def test_duration_is_parsed(text, expected):
    assert parse_duration(text) == expected


@pytest.mark.parametrize("text", ["", "nan", "inf", "-5", "1e999", "5ms", "1 month", "1,5h", "1h30", "h"])
def test_invalid_duration_is_rejected(text):
    with pytest.raises(ArgumentTypeError):
        parse_duration(text)


@pytest.mark.parametrize(("text", "hour"), [("7am", 7), ("7:00 PM", 19), ("12am", 0), ("22:00", 22)])
def test_until_and_since_parse_same_time_of_day(text, hour):
    assert parse_past_time(text) <= time.time() < parse_future_time(text)
    assert time.localtime(parse_past_time(text)).tm_hour == time.localtime(parse_future_time(text)).tm_hour == hour


@pytest.mark.parametrize("parse_time", [parse_future_time, parse_past_time])
@pytest.mark.parametrize("text", ["7", "700", "13am", "99pm", "24:00", "7:60"])
def test_ambiguous_time_of_day_is_rejected(parse_time, text):
    with pytest.raises(ArgumentTypeError):
        parse_time(text)


def test_help_and_usage_error_print_one_json_value(user):
    for name in COMMANDS:
        assert user.json(*name.split(), "--help")["help"].startswith(f"usage: ab {name}")
        result = user.run(*name.split(), "--no-such-flag", "--json")
        assert result.code == (4 if name.split()[0] == "ask" and result.code != 2 else 2), name
        assert result.json["error"]["code"] == "usage", name
        assert result.json["error"]["hint"], name


def test_mistyped_command_gets_suggestion(user):
    for name in COMMANDS:
        result = user.run(*f"{name}{name[-1]}".split(), "what")
        assert result.code, name
        assert f"Did you mean `{name}`?" in result.err, (name, result.err)


def test_group_help_lists_subcommands(user):
    for group in {name.rpartition(" ")[0] for name in COMMANDS} - {""}:
        output = user.run(*group.split(), *(["--help"] if group in COMMANDS else [])).out
        subcommands = [command for name, command in COMMANDS.items() if name.rpartition(" ")[0] == group]
        assert [subcommand.name for subcommand in subcommands if subcommand.summary not in output] == []


def test_help_is_sorted_by_heading_then_name(user):
    headings = [heading for name, heading in vars(Group).items() if name.isupper()]
    listed = [(headings.index(entry["group"]), entry["name"].split()) for entry in user.json("--help")]
    assert listed == sorted(listed)
    assert len(listed) == len(COMMANDS)
