"""Runs one provider in a real sandbox, without the relay."""

import json
import os
import shutil
import sys

import pytest
import tomli_w
import trio

from allbeads.errors import AbError
from allbeads.model import Rig
from allbeads.protocols.agents import Assignment
from allbeads.protocols.sandboxes import Walls
from allbeads_agents.selection import select_usable_providers
from allbeads_agents.workplace import SandboxedWorkplace
from tests.agents.clis import DUMMY_KEY, ClaudeCli, CodexCli, OpencodeCli
from tests.agents.repositories import start_repository

SUCCESS_REPORT = {"status": "success", "summary": "Did it."}
SUCCESS_REPORT_JSON = json.dumps(SUCCESS_REPORT)


class ProviderHarness:
    """Configures providers in the context `work`, and runs turns with the one that was added last."""

    def __init__(self, user):
        self.user = user
        self.worktree = start_repository(user, "app", "README.md")
        self.home = user.home / "run-home"
        self.home.mkdir()
        self.events = []
        self.sandbox = "bubblewrap"
        self.config = {"providers": {}, "contexts": {"work": {"accounts": {}}}}
        # PATH holds only these programs, so that an agent CLI installed on the machine can never be started by name.
        bin_directory = user.home / "tools"
        bin_directory.mkdir()
        for name in ("node", "git", "sh", "bash", "env", "cat", "sleep", "yes", "setsid", "bwrap"):
            if program := shutil.which(name):
                (bin_directory / name).symlink_to(program)
        user.env |= {"PATH": str(bin_directory), "WORK_KEY": DUMMY_KEY}

    def write_config(self):
        self.user.write_config(tomli_w.dumps(self.config))

    def add_provider(self, name, account=None, **table):
        self.provider_name = name
        self.config["providers"][name] = table
        self.config["contexts"]["work"]["accounts"][name] = account or {}
        self.write_config()

    def add_script(self, script, account=None, name="bot", **table):
        self.add_provider(name, account, kind="command", argv=["sh", "-c", script], **table)

    def add_cli(self, name, model, *, key=True, retries=0, **account):
        cli = {"claude": ClaudeCli, "codex": CodexCli, "opencode": OpencodeCli}[name](self.home)
        account["program"] = str(cli.program)
        account["base_url"] = model.url if name == "claude" else f"{model.url}/v1"
        if key:
            account["token_env"] = "WORK_KEY"
        if name == "opencode":
            account["model"] = "anthropic/claude-sonnet-4-5"
        self.add_provider(name, account, retries=retries)
        return cli

    def select_usable_providers(self, *names, context="work"):
        providers, reasons = select_usable_providers(self.user.host(), context, names)
        return {provider.name: provider for provider in providers}, reasons

    def create_workplace(self):
        host = self.user.host()
        sandboxes = host.plugins.collect("ab_sandboxes", host=host)
        [sandbox] = [candidate for candidate in sandboxes if candidate.name == self.sandbox]
        try:
            sandbox.check()
        except AbError as error:
            pytest.skip(error.message)
        walls = Walls(str(self.home), [str(self.worktree)], [], ["git", sys.executable], [host.paths.state])
        env = {"PATH": self.user.env["PATH"], "HOME": str(self.home), "LANG": "C.UTF-8", "AB_AGENT": "coder@app"}
        env |= {"npm_config_offline": "true", "npm_config_fetch_retries": "0"}
        env |= {"TZ": os.environ["TZ"]} if "TZ" in os.environ else {}
        rig = Rig("work", "app", str(self.user.home / "main"))
        return SandboxedWorkplace(rig, str(self.worktree), str(self.home), sandbox, walls, env)

    async def run_turn_async(self, nudges=None, *, role="coder", prompt="Do the task.", timeout=90, **options):
        providers, reasons = self.select_usable_providers(self.provider_name)
        assert not reasons
        assignment = Assignment(self.create_workplace(), role, "app-1", prompt, timeout, **options)
        return await providers[self.provider_name].work(assignment, self.events.append, nudges)

    def run_turn(self, nudges=None, **options):
        return trio.run(lambda: self.run_turn_async(nudges, **options))

    def get_event_texts(self, event_type):
        return [event["text"] for event in self.events if event["event"] == event_type]

    async def wait_for_file(self, name):
        """Wait for a file in the worktree."""
        deadline = trio.current_time() + 30
        while not (self.worktree / name).exists():
            assert trio.current_time() < deadline, self.events
            await trio.sleep(0.02)

    async def nudge_after(self, name, text):
        """Yield the nudge `text` once the file `name` exists in the worktree."""
        await self.wait_for_file(name)
        yield text
