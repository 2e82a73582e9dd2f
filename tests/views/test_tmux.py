"""End-to-end test of `ab tui` in tmux."""

import shutil
import subprocess
import tempfile
import time

import pytest

from allbeads.testing import bead
from tests.views.dashboard_driver import WAIT_TIMEOUT


class Tmux:
    def __init__(self, user, socket):
        self._user, self._socket = user, socket

    def __call__(self, *arguments):
        argv = ["tmux", "-u", "-f", "/dev/null", "-S", self._socket, *arguments]
        return subprocess.run(
            argv, env=self._user.env, cwd=self._user.cwd, capture_output=True, text=True, check=True
        ).stdout

    def wait_for_text(self, *texts):
        deadline = time.monotonic() + WAIT_TIMEOUT
        while not all(map((screen := self("capture-pane", "-p")).__contains__, texts)):
            assert time.monotonic() < deadline, screen
            time.sleep(0.1)
        return screen


@pytest.fixture
def tmux(user):
    if not shutil.which("tmux"):
        pytest.skip("tmux is not installed")
    with tempfile.TemporaryDirectory() as directory:  # a socket's path must be short
        tmux = Tmux(user, f"{directory}/socket")
        yield tmux
        tmux("kill-server")


def test_dashboard_session_in_tmux(user, tmux):
    store = user.add_rig("api", bead("a-1", title="Odd \x1b]2;taken\x07\x1b[2J one"), bead("a-2", title="Rotate keys"))
    store.write_text(store.read_text() + "not JSON\n")
    tmux("new-session", "-d", "-x", "80", "-y", "24", "allbeads tui; echo ended with $?; cat")
    screen = tmux.wait_for_text("Backlog 2", "Rotate keys", "1 warning", "q Quit")
    assert "warning:" not in screen
    assert "taken" not in tmux("display-message", "-p", "#{pane_title}")

    tmux("send-keys", "/", "rotate")  # one burst, with letters that are also the board's key bindings
    tmux.wait_for_text("Backlog 1")
    tmux("send-keys", "Enter", "c")
    tmux.wait_for_text("In Progress 1", "@tester")
    assert user.json("show", "a-2")["assignee"] == "tester"
    tmux("send-keys", "n", "Next, rotate certificates", "Enter")
    tmux.wait_for_text("Backlog 1", "Created")
    assert "Next, rotate certificates" in [record["title"] for record in user.json("list")]

    tmux("send-keys", "n", "Rotate in one burst", "Tab", "Tab", "Tab", "Tab", "lab", "C-s")
    tmux.wait_for_text("Backlog 2")
    assert [record["title"] for record in user.json("list", "-l", "lab")] == ["Rotate in one burst"]

    tmux("resize-window", "-x", "120", "-y", "30")
    tmux.wait_for_text("r Refresh")
    tmux("send-keys", "q")
    tmux.wait_for_text("ended with 0")
    assert tmux("display-message", "-p", "#{alternate_on} #{mouse_any_flag} #{cursor_flag}") == "0 0 1\n"
