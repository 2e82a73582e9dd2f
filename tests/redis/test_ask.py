"""`ab ask` across machines."""

import json

from allbeads.testing import User
from tests.ask.helpers import AskHarness, build_answer_script, needs_sandbox
from tests.redis.server import RedisServer


@needs_sandbox
def test_role_on_another_machine_answers(tmp_path):
    local, remote = AskHarness(User(tmp_path / "here")), AskHarness(User(tmp_path / "there"))
    remote.set_provider("first", build_answer_script("from afar"))
    with RedisServer(tmp_path / "server") as server:
        for harness in (local, remote):
            harness.user.json("config", "set", "contexts.work.mail.url", server.url)
        try:
            assert len(remote.user.json("ask", "up", "--all")) == 4
            assert local.user.json("ask", "status", "architect")["processes"]
            assert local.user.json("ask", "architect", "Who is there?")["answer"] == "from afar"
        finally:
            remote.user.json("ask", "down", "--all")


@needs_sandbox
def test_running_role_uses_updated_mail_settings(user, tmp_path):
    AskHarness(user)

    def set_password_command(password):
        user.json("config", "set", "contexts.work.mail.token_command", json.dumps(["echo", password]))

    with RedisServer(tmp_path / "server", password="old") as server:
        user.json("config", "set", "contexts.work.mail.url", server.url)
        set_password_command("old")
        try:
            user.json("ask", "up", "architect")
            server.execute_command("CONFIG", "SET", "requirepass", "new")  # open connections stay authenticated
            server.password = "new"
            set_password_command("new")
            assert user.json("ask", "architect", "Before the disconnection?")["answer"] == "yes"
            server.execute_command("CLIENT", "KILL", "TYPE", "normal")
            assert user.json("ask", "architect", "And after it?", "--timeout", 25)["answer"] == "yes"
        finally:
            user.json("ask", "down", "--all")
