"""Runs each `ab` and `ask` line of the documentation's fenced blocks, in order, in a new workspace for each page."""

import io
import re
import shutil

import pytest

from allbeads.cli.arguments import CommandParser
from tests.docs.example_workspace import SETUP_STEPS, ExampleWorkspace
from tests.docs.pages import PAGES, find_command_lines, resolve_command

PAGES_TESTED_ELSEWHERE = {"docs/tutorial.md": "tests/story"}
PARSE_ONLY_PATTERNS = {
    r"tui\b": "requires a terminal",
    r"init$": "prompts on a terminal",
    r"(view|mcp|postmaster serve|sheriff --foreground)\b": "runs a server",
    r"(sheriff (start|stop|install))\b": "starts or stops a daemon",
    r"swarm patrol(?!.*--dry-run)": "runs until a time of day",
    r"(swarm attach|ask tail)\b|.* --follow\b": "streams until Ctrl-C",
    r"relay login\b": "requires a vendor login",
    r".*(\bgit@|\b(?!bead:)\w+://)": "connects to a remote server",
}
EXIT_CODES = {("docs/relay.md", "relay review"): 10, ("docs/postmaster.md", "postmaster status"): 1}
"""The non-zero exit codes that the pages document, by page and command prefix."""
LINES = {page: lines for page in PAGES if (lines := list(find_command_lines(page)))}


def get_parse_only_reason(line):
    return next((reason for pattern, reason in PARSE_ONLY_PATTERNS.items() if re.match(pattern, str(line))), None)


@pytest.fixture(scope="module")
def template_workspace(tmp_path_factory):
    return ExampleWorkspace(tmp_path_factory.mktemp("manual") / "home").build()


@pytest.mark.parametrize("page", LINES)
def test_every_line_parses(page):
    for line in LINES[page]:
        command, argv = resolve_command(line.argv)
        if line.argv[0] not in ("--help", "--version"):
            assert command, f"`ab {line}` is not a command"
            parser = CommandParser(command)
            if "--help" not in argv:
                parser.parse(list(parser.join_flag_values(argv)))


@pytest.mark.parametrize("page", [page for page in LINES if page not in PAGES_TESTED_ELSEWHERE])
def test_every_line_runs(page, template_workspace, tmp_path, monkeypatch):
    lines = [line for line in LINES[page] if not get_parse_only_reason(line)]
    if not shutil.which("bwrap") and any(re.match(r"(ask|relay|swarm|boss plan)\b", str(line)) for line in lines):
        pytest.skip("Bubblewrap is not installed")
    steps = dict(SETUP_STEPS.get(page, {}))
    with template_workspace.copy(tmp_path / "home") as workspace:
        for line in lines:
            for prefix in [prefix for prefix in steps if str(line).startswith(prefix)]:
                steps.pop(prefix)(workspace)
            stdin = (workspace.user.cwd / line.stdin_path).read_bytes() if line.stdin_path else b""
            monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(stdin)))
            with monkeypatch.context() as patch:
                patch.setattr(workspace.user, "env", workspace.user.env | line.env)
                result = workspace.user.run(*map(workspace.expand_argument, line.argv))
            matching_keys = (key for key in EXIT_CODES if key[0] == page and str(line).startswith(key[1]))
            expected_code = EXIT_CODES.get(next(matching_keys, None), 0)
            assert result.code == expected_code, f"ab {line}\n{result.out}{result.err}"
    assert not steps, "SETUP_STEPS has prefixes that match no line of the page"


def test_most_documented_lines_are_executed():
    lines = [line for page in LINES.values() for line in page]
    assert len(lines) > 100
    assert sum(bool(get_parse_only_reason(line)) for line in lines) < len(lines) / 5
