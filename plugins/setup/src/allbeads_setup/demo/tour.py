"""Runs the demo's commands with a separate home directory, so that the user's config is never modified."""

import json
import os
import shlex
import shutil
from io import StringIO
from typing import TypedDict

import tomli_w

from allbeads.cli.dispatch import Invocation
from allbeads.errors import AbError
from allbeads.hooks import GROUPS
from allbeads.host import Host
from allbeads.process import run
from allbeads.screen import Screen
from allbeads_federation.api import add_rig
from allbeads_setup.demo import swarm_fixtures
from allbeads_setup.demo.repositories import DEMO_RIGS, write_repository

_QUERY_STEPS = frozendict(
    {
        "ab ready": "What can start now, in five repositories under two identities?",
        "ab why web-5ne": "Why can't the new sign-in start? The chain runs through three repositories.",
        "ab ready --sort impact --claimable --limit 3": "Which task frees the most other work?",
        "ab stats": "Where does everything stand?",
    }
)
_PATROL_COMMAND = "ab swarm patrol --until-idle"
_GIT_ENVIRONMENT = frozendict(
    GIT_CONFIG_NOSYSTEM="1",
    GIT_AUTHOR_NAME="Demo",
    GIT_AUTHOR_EMAIL="demo@localhost",
    GIT_COMMITTER_NAME="Demo",
    GIT_COMMITTER_EMAIL="demo@localhost",
)


class TourStep(TypedDict):
    """A command with its caption. `output` is captured only in quiet mode."""

    question: str
    command: str
    output: str


class TourResult(TypedDict):
    """The result of `ab demo`."""

    folder: str | None
    """The directory of the repositories, or None if it was temporary."""
    steps: list[TourStep]
    left_out: str | None
    """Why the swarm steps were skipped, if they were."""


def build_xdg_environment(demo_directory: str) -> dict[str, str]:
    """Return the XDG variables that make `ab` use the config and state in `demo_directory`."""
    return {
        "XDG_CONFIG_HOME": os.path.join(demo_directory, "config"),
        "XDG_STATE_HOME": os.path.join(demo_directory, "state"),
    }


class Tour:
    """One run of the demo in `directory`. With `quiet`, output is captured instead of printed."""

    def __init__(self, host: Host, directory: str, *, quiet: bool) -> None:
        self._host = host
        self._directory = directory
        self._quiet = quiet
        self._env = {
            "HOME": os.path.join(directory, ".home"),
            "PATH": host.env.get("PATH", ""),
            **build_xdg_environment(directory),
            **_GIT_ENVIRONMENT,
        }
        self._steps: list[TourStep] = []

    def run(self) -> TourResult:
        """Create the repositories and run each step. Raises `AbError` if a command fails."""
        missing = self._find_missing_requirement()
        self._create_repositories(with_agents=not missing)
        for command, caption in _QUERY_STEPS.items():
            self._run_step(caption, command)
        if not missing:
            try:
                self._run_swarm_steps()
            finally:
                self._invoke_command("ab swarm stop", Screen(StringIO(), StringIO()))
        skip_reason = f"The night of agents is left out: it needs {missing}." if missing else None
        return {"folder": self._directory, "steps": self._steps, "left_out": skip_reason}

    def _find_missing_requirement(self) -> str | None:
        commands = {entry.name for entry in self._host.plugins.list_entries(GROUPS["ab_commands"])}
        if not {"swarm.patrol", "brief"} <= commands:
            return "the swarm plugin"
        return None if shutil.which("git", path=self._env["PATH"]) else "git"

    def _create_repositories(self, *, with_agents: bool) -> None:
        demo_host = self._create_host(self._host.screen)
        if with_agents:
            os.makedirs(os.path.dirname(demo_host.paths.config))
            swarm_fixtures.write_agent_script(script := os.path.join(self._directory, "agent.sh"))
            with open(demo_host.paths.config, "xb") as file:
                tomli_w.dump(swarm_fixtures.build_config(script), file)
        for (context, name), beads in DEMO_RIGS.items():
            write_repository(path := os.path.join(self._directory, context, name), beads)
            if with_agents:
                swarm_fixtures.prepare_repository(path, self._env)
            add_rig(demo_host, path, context)

    def _run_swarm_steps(self) -> None:
        self._run_step("A night's work. The agents are scripts, so the dollars below are made up.", _PATROL_COMMAND)
        self._run_step("One agent ran out of quota, and the next went on from its work.", "ab swarm logs auth-k2f.2")
        self._run_step("The morning: what needs you, with what frees the most first?", "ab brief --context work")
        merge_command = self._find_merge_command()
        self._run_step("Merge, with the command that the brief gave.", merge_command)
        self._run_step("Answer the question, and its worker goes on.", 'ab swarm answer web-b3r "Use a cookie"')
        self._run_step("The merge has freed the next bead.", _PATROL_COMMAND)
        self._run_step("What has changed since the last look?", "ab brief --context work")

    def _find_merge_command(self) -> str:
        output = StringIO()
        self._invoke_command("ab brief --peek --json", Screen(output, StringIO()))
        for decision in json.loads(output.getvalue())["decisions"]:
            if decision["kind"] == "merge":
                return str(decision["command"])
        raise AbError("The demo's agents delivered nothing.", "Run `ab doctor`.")

    def _create_host(self, screen: Screen) -> Host:
        # Not `Host.derive`: the user's environment is replaced, not extended.
        return Host(self._env, self._directory, screen)

    def _invoke_command(self, command: str, screen: Screen) -> int:
        return Invocation(self._create_host(screen), shlex.split(command)[1:]).run()

    def _run_shell_command(self, command: str) -> str:
        result = run(["/bin/sh", "-c", command], env=self._env, cwd=self._directory, timeout=60)
        if result.code:
            raise AbError(f"`{command}` failed in the demo: {result.complaint}", "Run `ab doctor`.")
        return result.text

    def _run_step(self, caption: str, command: str) -> None:
        transcript, errors = StringIO(), StringIO()
        out = transcript if self._quiet else self._host.screen.out
        screen = Screen(out, out if command == _PATROL_COMMAND else errors)  # A patrol reports progress on stderr.
        if not self._quiet:
            screen.line((f"# {caption}", "dim"))
            screen.line((f"$ {command}", "bold"))
        if not command.startswith("ab "):
            screen.text(self._run_shell_command(command))
        elif self._invoke_command(command, screen):
            hint = errors.getvalue().strip() or "Run `ab plugins list` to check the installation."
            raise AbError(f"`{command}` failed in the demo.", hint)
        screen.line()
        self._steps.append({"question": caption, "command": command, "output": transcript.getvalue()})
