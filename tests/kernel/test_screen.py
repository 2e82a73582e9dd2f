"""Output to pipes and terminals."""

import fcntl
import io
import json
import os
import pty
import re
import struct
import subprocess
import sys
import termios
import unicodedata
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from allbeads.screen import Column, Screen, printable
from allbeads.testing import bead

HOSTILE = "a\x1b[2J\x1b]0;title\x07\x9b31m\r\x08\x7f\u202e\u2028z"
TITLES = [
    "認証サービスを新しい鍵に移行する" * 6,
    "🚀🔥 ship it " * 20,
    "e\u0301" * 200,
    "x" * 5000,
    "[red]kept[/] :smile:",
]


def find_control_characters(text):
    return {
        character
        for character in text
        if unicodedata.category(character) in ("Cc", "Cs", "Zl") or character == "\u202e"
    }


def measure_width(line):
    return sum(
        1 + (unicodedata.east_asian_width(character) in "WF")
        for character in line
        if not unicodedata.combining(character)
    )


def run_in_terminal(user, *args, columns=80, program=("-m", "allbeads")):
    """Run a command on a pseudo-terminal, and return its output without color codes."""
    master_fd, slave_fd = pty.openpty()
    fcntl.ioctl(slave_fd, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    argv, env = [sys.executable, "-P", *program, *args], user.env | {"TERM": "xterm-256color"}
    received = b""
    with subprocess.Popen(argv, env=env, cwd=user.cwd, stdin=slave_fd, stdout=slave_fd, stderr=slave_fd) as child:
        os.close(slave_fd)
        with suppress(OSError):  # Linux reports a closed pseudo-terminal as EIO
            while chunk := os.read(master_fd, 65536):
                received += chunk
    os.close(master_fd)
    assert child.returncode == 0, received
    return re.sub(r"\x1b\[[\d;]*m", "", received.decode()).replace("\r\n", "\n")


@given(st.text(st.characters() | st.sampled_from(HOSTILE + "\n\t\ud800")))
def test_control_characters_always_replaced(text):
    screen = Screen(io.StringIO(), io.StringIO())
    screen.line(text, (text, "bold"))
    screen.text(text)
    screen.table([Column("A")], [[text]])
    screen.warn(text)
    assert find_control_characters(screen.out.getvalue() + screen.err.getvalue()) == {"\n"}
    assert screen.err.getvalue().count("\n") == 1


def test_printable_text_unchanged():
    text = "naïve 日本語 👩\u200d💻 שלום\u00a0[bold]"
    assert printable(text) == text


def test_piped_table_is_tab_separated():
    screen = Screen(io.StringIO(), io.StringIO())
    screen.table([Column("A"), Column("B", "cut")], [[("a\tb", "red"), "x" * 500]])
    assert screen.out.getvalue() == f"a b\t{'x' * 500}\n"


def test_warning_printed_once():
    screen = Screen(io.StringIO(), io.StringIO())
    screen.warn("careful")
    screen.warn("careful")
    assert (screen.out.getvalue(), screen.err.getvalue()) == ("", "warning: careful\n")


@pytest.mark.parametrize("columns", [80, 50])
def test_table_fits_terminal_width(user, columns):
    beads = [bead(f"api-{index}", title=title, assignee="山田太郎") for index, title in enumerate(TITLES)]
    user.add_rig("api", *beads)
    lines = run_in_terminal(user, "list", columns=columns).splitlines()
    assert len(lines) == len(beads) + 1
    assert columns - 2 <= max(map(measure_width, lines)) <= columns
    for record in beads:
        (line,) = (line for line in lines if record["id"] in line)
        assert record["title"][:4] in line
    assert columns < 80 or TITLES[-1] in "".join(lines)


@pytest.mark.parametrize("args", [["--help"], ["plugins", "list"], ["stats"], ["ready"], ["rig", "list"]])
def test_long_names_fit_terminal_width(user, args):
    user.add_rig("r" * 90, bead("i" * 90 + "-1"), context="c" * 90)
    assert 20 < max(map(measure_width, run_in_terminal(user, *args).splitlines())) <= 80


def test_escape_sequences_in_title_neutralized(user):
    user.add_rig("api", bead("api-1", title=HOSTILE, description=HOSTILE))
    for args in (["ready"], ["show", "api-1"]):
        output = run_in_terminal(user, *args)
        assert "a\ufffd[2J" in output
        assert find_control_characters(output) == {"\n"}
    output = run_in_terminal(user, "show", "api-1", "--json")
    assert (find_control_characters(output), json.loads(output)["title"]) == ({"\n"}, HOSTILE)


def test_progress_bar_shown_only_for_slow_work(user):
    script = """if True:
        import sys, time
        from allbeads.screen import Screen
        with Screen().progress("Counting", 2) as advance:
            advance()
            time.sleep(float(sys.argv[1]))
    """
    assert run_in_terminal(user, "0", program=("-c", script)) == ""
    assert re.search("Counting.*1/2", run_in_terminal(user, "0.6", program=("-c", script)))


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_command_help_is_same_in_terminal_and_pipe(user, flags):
    text = user.run("show", "--help").out
    output = run_in_terminal(user, "show", "--help", *flags)
    assert (json.loads(output)["help"] if flags else output) == text
