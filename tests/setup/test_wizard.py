"""`ab init` in a real terminal."""

import shutil
import subprocess
import tempfile
import time

import pytest

from tests.kernel.conftest import install  # noqa: F401
from tests.setup.test_import import write_fifty_contexts
from tests.setup.test_init import board, create_repository, get_config_path, list_rig_names, read_stored_config  # noqa: F401

CLEAR = "C-u"


class Terminal:
    def __init__(self, user, socket):
        self._user, self._socket = user, socket

    def run_tmux(self, *args):
        argv = ["tmux", "-f", "/dev/null", "-u", "-S", self._socket, *args]
        return subprocess.check_output(argv, env=self._user.env, cwd=self._user.cwd, text=True)

    def start(self, flags=""):
        script = f'trap : INT; ab init {flags}; echo "exit $?"; read _'
        self.run_tmux("new-session", "-d", "-x", "100", "-y", "30", "sh", "-c", script)

    def capture_screen(self):
        return "\n".join(map(str.rstrip, self.run_tmux("capture-pane", "-p", "-J", "-S", "-500").splitlines()))

    def wait_for_text(self, text):
        deadline = time.monotonic() + 30
        while text not in (screen := self.capture_screen()):
            assert time.monotonic() < deadline, f"{text!r} is not in:\n{screen}"
            time.sleep(0.03)
        return screen

    def answer_prompt(self, prompt, *keys):
        self.wait_for_text(prompt)
        self.run_tmux("send-keys", *keys, "Enter")

    def skip_trackers(self, context):
        for title in ("GitHub", "JIRA"):
            self.answer_prompt(f"Set up {title} for {context}?")


@pytest.fixture
def terminal(user):
    if not shutil.which("tmux"):
        pytest.skip("tmux is not installed")
    with tempfile.TemporaryDirectory() as directory:  # A socket path has a length limit.
        terminal = Terminal(user, f"{directory}/tmux")
        yield terminal
        print(terminal.capture_screen())
        terminal.run_tmux("kill-server")


def test_two_contexts_and_plugin_configured(user, terminal, board):  # noqa: F811
    create_repository(user, "src/api", "git@git.corp.example:acme/api.git")
    create_repository(user, "src/abandoned", "git@git.corp.example:acme/abandoned.git")
    create_repository(user, "src/blog", "git@github.com:me/blog.git")
    terminal.start()
    terminal.answer_prompt("Directory to scan", CLEAR, "nowhere")
    terminal.answer_prompt("nowhere is not a directory", CLEAR, "~/src")
    terminal.answer_prompt("Another directory")
    terminal.answer_prompt("Which repositories", "Space")
    terminal.answer_prompt("Context for git.corp.example/acme (1 repository): acme", CLEAR, "work")
    terminal.answer_prompt("Context for github.com/me")
    terminal.answer_prompt("Name in commits", "Work Name")
    terminal.answer_prompt("Email in commits", "me@corp.example")
    terminal.answer_prompt("How does it sign in?", "Up")
    terminal.answer_prompt("gets the token: git.corp.example")
    terminal.answer_prompt("holds the token: WORK_GIT_TOKEN", CLEAR, "ghp_" + "a1" * 18)
    terminal.answer_prompt("and not its value", CLEAR, "CORP_TOKEN")
    terminal.answer_prompt("Set up the board for work?", "y")
    terminal.answer_prompt("The board's address", "offline")
    terminal.answer_prompt("Its size: 5", CLEAR, "big")
    terminal.answer_prompt("valid integer", CLEAR, "7")
    terminal.answer_prompt("Its style", "Up")
    terminal.wait_for_text("Nothing answers there.")
    terminal.answer_prompt("What now?")
    terminal.answer_prompt("Answer again\n? The board's address: offline", CLEAR, "online")
    terminal.answer_prompt("address: online\n? Its size: 7")
    terminal.answer_prompt("address: online\n? Its size: 7\n? Its style")
    terminal.skip_trackers("work")
    terminal.answer_prompt("The context me\n? Name in commits")
    terminal.answer_prompt("The context me\n? Name in commits:\n? Email")
    terminal.answer_prompt("? Email in commits:\n? How does it sign in?")
    terminal.answer_prompt("Set up the board for me?")
    terminal.skip_trackers("me")
    assert 'token_env = "CORP_TOKEN"' in terminal.wait_for_text("Write ~/.config/allbeads/config.toml?")
    assert not get_config_path(user).exists()
    terminal.answer_prompt("Write ~")
    terminal.wait_for_text("exit 0")
    assert read_stored_config(user)["contexts"] == {
        "work": {
            "rigs": {"api": {"path": "~/src/api"}},
            "git": {"name": "Work Name", "email": "me@corp.example"},
            "auth": {"strategy": "gh_enterprise_token", "host": "git.corp.example", "token_env": "CORP_TOKEN"},
            "board": {"url": "online", "size": 7, "style": "kanban"},
        },
        "me": {"rigs": {"blog": {"path": "~/src/blog"}}},
    }


def test_legacy_config_imported_and_grouped(user, terminal):
    write_fifty_contexts(user)
    terminal.start()
    terminal.answer_prompt("Import ~/.config/allbeads/config.yaml?")
    terminal.answer_prompt("Group them?")
    terminal.answer_prompt("acme (1 repository): r0")
    terminal.answer_prompt("acme (39 repositories): acme", CLEAR, "work")
    terminal.answer_prompt("me (10 repositories): me")
    terminal.answer_prompt("Directory to scan", CLEAR)
    terminal.answer_prompt("which contexts?")
    terminal.answer_prompt("Write ~")
    assert "contexts[].url (49 times)" in terminal.wait_for_text("exit 0")
    assert {name: len(names) for name, names in list_rig_names(user).items()} == {"r0": 1, "work": 39, "me": 10}


@pytest.mark.parametrize(("keys", "code"), [(["C-c"], 130), (["n", "Enter"], 1), (["y", "Enter"], 1)])
def test_cancellation_or_concurrent_edit_writes_nothing(user, terminal, keys, code):
    text = "# mine\n[contexts.work]\n"
    path = user.write_config(text)
    create_repository(user, "api")
    terminal.start("--scan . --context work --set git.name=A --set git.email=a@b --set auth.strategy=ssh_agent")
    terminal.answer_prompt("Which repositories")
    terminal.answer_prompt("The agent's socket")
    terminal.skip_trackers("work")
    assert '+ path = "~/api"' in terminal.wait_for_text("Write ~")
    if "y" in keys:
        user.write_config(text := text + "[contexts.home]\n")
    terminal.run_tmux("send-keys", *keys)
    assert "nothing was written" in terminal.wait_for_text(f"exit {code}").lower()
    assert path.read_text() == text
