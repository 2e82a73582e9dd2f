"""Argument parsing, help, error output and exit codes."""

import os
import subprocess
import sys
from importlib.metadata import version

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

SAMPLE_PLUGIN = """
from allbeads import errors
from allbeads.cli.arguments import CommaListAction, parse_count

def flags(parser):
    parser.add_argument("words", nargs="*")
    parser.add_argument("-t", "--title")
    parser.add_argument("--limit", type=parse_count)
    parser.add_argument("--label", action=CommaListAction)

def fail(host, arguments):
    kind = arguments.words[0]
    if kind == "file":
        open("/no/such/file")
    if kind == "interrupt":
        raise KeyboardInterrupt
    raise getattr(errors, kind)("It broke.", "Fix it.", holder="ann")

@hookimpl
def ab_commands():
    return [
        command("echo", lambda host, arguments: vars(arguments), arguments=flags),
        command("say twice", lambda host, arguments: arguments.words * 2, arguments=flags),
        command("fail", fail, arguments=flags),
        command("verdict", lambda *_: {"passed": False}, exit_code=lambda result: 10),
        command("flood", lambda *_: ["x" * 100] * 10_000),
    ]
"""


@pytest.fixture(autouse=True)
def sample_plugin(install):
    install("sample", SAMPLE_PLUGIN, commands=["echo", "say.twice", "fail", "verdict", "flood"])


@pytest.mark.parametrize("index", range(4))
def test_json_flag_accepted_at_any_position(user, index):
    args = ["say", "twice", "hi"]
    args.insert(index, "--json")
    assert user.run(*args) == (0, '["hi", "hi"]\n', "")


def test_double_dash_ends_options(user):
    assert user.json("echo", "--", "--help", "-t", "--json")["words"] == ["--help", "-t", "--json"]
    assert user.run("say", "twice", "--", "--json").out == "['--json', '--json']\n"


def test_option_value_may_start_with_dash(user):
    @given(st.text("-=hjt é", max_size=6))
    @example("--json")
    @example("--help")
    @example("--limit")
    @example("--")
    @example("")
    @example("echo")
    def check_value(value):
        for args in (["--title", value], ["-t", value], [f"--title={value}"]):
            assert user.json("echo", *args)["title"] == value

    check_value()


def test_json_as_option_value_is_not_flag(user):
    assert user.run("say", "twice", "a", "--title", "--json").out == "['a', 'a']\n"


def test_options_intermixed_and_repeated(user):
    parsed = user.json("echo", "a", "--label", "x, y", "echo", "--label", "z", "c")
    assert (parsed["words"], parsed["label"]) == (["a", "echo", "c"], ["x", "y", "z"])


@pytest.mark.parametrize(
    ("kind", "code", "status"),
    [("AbError", "failed", 1), ("NotFoundError", "not-found", 1), ("UsageError", "usage", 2), ("HeldError", "held", 3)],
)
def test_error_exit_code_text_and_json(user, kind, code, status):
    assert user.run("fail", kind) == (status, "", "error: It broke.\nFix it.\n")
    result = user.run("fail", kind, "--json")
    assert (result.code, result.err) == (status, "")
    assert result.json == {"error": {"code": code, "message": "It broke.", "hint": "Fix it.", "holder": "ann"}}


def test_command_sets_exit_code(user):
    assert user.spawn("verdict", "--json") == (10, '{"passed": false}\n', "")
    assert user.run("verdict", "--help").code == 0
    assert user.run("fail", "interrupt") == (130, "", "")


def test_os_error_names_file(user):
    assert "error: /no/such/file: No such file" in user.run("fail", "file").err


def test_traceback_requires_debug_variable(user):
    with pytest.raises(AttributeError):
        user.run("fail", "Nonsense")
    del user.env["AB_DEBUG"]
    result = user.run("fail", "Nonsense", "--json")
    assert (result.code, result.err) == (1, "")
    assert "AB_DEBUG=1" in result.json["error"]["hint"]


@pytest.mark.parametrize(
    ("args", "expected"),
    [
        (["raedy"], "Did you mean `ready`?"),
        (["READY"], "Did you mean `ready`?"),
        (["say", "twise"], "Did you mean `say twice`?"),
        (["plugin", "list"], "Did you mean `plugins`?"),
        (["zzzz"], "`ab --help` lists the commands."),
        (["echo", "--titel", "x"], "Did you mean `--title`?"),
        (["echo", "--limit", "-1"], "`-1` is not a whole number"),
        (["echo", "--limit", "--"], "`--` is not a whole number"),
        (["echo", "--title"], "expected one argument"),
        (["verdict", "more"], "does not take `more`"),
        (["--limit", "3", "echo"], "`--limit` must come after a command"),
        (["echo", "caf\udce9"], "not valid UTF-8"),
    ],
)
def test_usage_error_has_hint(user, args, expected):
    result = user.run(*args)
    assert (result.code, result.out) == (2, "")
    assert expected in result.err
    assert user.run("--json", *args).json["error"]["code"] == "usage"


def test_help_groups_commands_by_purpose(user):
    text = user.run("--help").out
    assert user.run().out == user.run("help").out == user.run("-h").out == text
    blocks = {block.splitlines()[0]: block for block in text.split("\n\n")[1:]}
    assert (next(iter(blocks)), list(blocks)[-1]) == ("Find work", "Samples")
    assert "\n  ready " in blocks["Find work"]
    assert "\n  plugins list " in blocks["Set up"]


def test_command_prefix_lists_subcommands(user):
    assert user.json("say") == [{"name": "say twice", "group": "Samples", "summary": "A sample"}]


def test_every_command_has_help_within_80_columns(user):
    assert max(map(len, user.run("--help").out.splitlines())) <= 80
    for command in user.json("--help"):
        args = command["name"].split()
        text = user.json(*args, "--help")["help"]
        assert text.startswith(f"usage: ab {command['name']} ")
        assert user.run("help", *args).out == text


def test_version(user):
    assert user.run("--version").out == version("allbeads-kernel") + "\n"


@pytest.mark.parametrize("args", [["flood"], ["flood", "--json"], ["--version"], ["zzzz", "--json"]])
def test_broken_pipe_exits_silently(user, args):
    with user.start(*args) as child:
        child.stdout.close()
        assert (child.stderr.read(), child.wait()) == ("", 141)


@pytest.mark.parametrize("args", [["flood"], ["flood", "--json"], ["--version", "--json"]])
def test_full_disk_reported_once(user, args):
    if not os.path.exists("/dev/full"):
        pytest.skip("there is no /dev/full")
    with open("/dev/full", "w") as full:
        argv = [sys.executable, "-P", "-m", "allbeads", *args]
        result = subprocess.run(argv, env=user.env, stdout=full, stderr=subprocess.PIPE, text=True, check=False)
    assert result.returncode == 1
    assert result.stderr.count("No space left") == 1
    assert "Traceback" not in result.stderr


def test_deleted_cwd_reported(user):
    argv = ["sh", "-c", 'mkdir gone && cd gone && rmdir ../gone && exec "$0" -P -m allbeads ready', sys.executable]
    result = subprocess.run(argv, env=user.env, cwd=user.home, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stderr.splitlines()[0]) == (1, "error: The current directory no longer exists.")
