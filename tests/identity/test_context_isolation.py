"""Runs every command in two contexts, and checks that neither context's marker leaks into the other."""

import os
import shlex
import shutil
import subprocess
from importlib.metadata import entry_points

import pytest

from allbeads.testing import bead
from tests.helpers import make_parent_edge
from tests.identity.command_cases import COMMAND_CASES, TESTED_ELSEWHERE

CONTEXTS = ("zebra", "quail")
TOKEN = "s3cr3t"
CONFIG = """
[contexts.zebra]
env = { GITHUB_TOKEN = "$ZEBRA_TOKEN" }
git = { name = "Ann Zebra", email = "ann@zebra.example" }
auth = { strategy = "gh_enterprise_token", host = "git.zebra.example", token_env = "ZEBRA_TOKEN" }
tracker = { token_env = "ZEBRA_TRACKER" }

[contexts.quail]
env = { GH_TOKEN = "$QUAIL_TOKEN" }
git = { name = "Ann Quail", email = "ann@quail.example" }
auth = { strategy = "personal_access_token", host = "git.quail.example", token_command = ["vault"] }
"""


class IsolationHarness:
    """Two populated contexts, with wrappers that record every git, bd, vault and editor process."""

    def __init__(self, user, create_store):
        self.user = user
        self.log_directory = user.home.parent / "processes"
        self.log_directory.mkdir()
        user.write_config(CONFIG)
        self._wrap_programs()
        self.placeholders = {context: self._populate_context(context, create_store) for context in CONTEXTS}
        for context, other_context in (CONTEXTS, CONTEXTS[::-1]):
            user.json("dep", "add", self.placeholders[context]["waiter"], self.placeholders[other_context]["epic"])
        for name in ("ZEBRA_TOKEN", "ZEBRA_TRACKER", "QUAIL_TOKEN"):
            user.env[name] = f"{TOKEN}-{name.lower()}"
        user.env |= {"GITHUB_TOKEN": user.env["QUAIL_TOKEN"], "A_COPY": user.env["ZEBRA_TOKEN"]}

    def _wrap_programs(self):
        directory = self.user.home.parent / "programs"
        directory.mkdir()
        programs = {name: f'exec {shutil.which(name, path=self.user.env["PATH"])} "$@"' for name in ("git", "bd")}
        programs |= {"vault": 'echo "$QUAIL_TOKEN"', "editor": 'echo "Edited in $AB_CONTEXT" >> "$1"'}
        for name, action in programs.items():
            if "None" not in action:
                log_file = f'"$(mktemp {self.log_directory}/XXXXXX)"'
                record = f'{{ echo "{name} $*" | tr "\\n" " "; echo; pwd -P; env; }} > {log_file}'
                (directory / name).write_text(f"#!/bin/sh\n{record}\n{action}\n")
                (directory / name).chmod(0o755)
        self.user.env |= {"PATH": f"{directory}{os.pathsep}{self.user.env['PATH']}", "EDITOR": "editor"}

    def _populate_context(self, context, create_store):
        bead_ids = {role: f"{context}-{role}" for role in ("epic", "task", "spare", "waiter")}
        edges = {"task": [make_parent_edge(bead_ids["epic"])]}
        create_store(context, *(bead(name, *edges.get(role, ()), notes=context) for role, name in bead_ids.items()))
        self.user.write_store(f"{context}-far", *[bead(f"{context}far-1")] * 2)
        scratch = self.user.home / f"{context}-scratch"
        scratch.touch()
        for name in (context, f"{context}-far"):
            subprocess.run(["git", "init", "-q", name], cwd=self.user.home, env=self.user.env, check=True)
        self.user.json("rig", "add", context, "--context", context, "--name", f"{context}-rig")
        self.user.json("rig", "add", f"{context}-far", "--context", context)
        locations = {"rig": f"{context}-rig", "path": self.user.home / context, "scratch": scratch}
        return {**bead_ids, **locations, "context": context, "far": f"{context}far-1"}

    def run_all_commands(self, *, target_context, cwd_context, confined_to=None, flags=()):
        """Yield the arguments and result of each command case, with the placeholders of `target_context`."""
        self.user.cwd = self.placeholders[cwd_context]["path"]
        self.user.env |= {"PWD": str(self.user.cwd), "AB_CONTEXT": confined_to or ""}
        for line in (line for lines in COMMAND_CASES.values() for line in lines):
            arguments = [argument.format(**self.placeholders[target_context]) for argument in shlex.split(line)]
            yield arguments, self.user.run(*arguments, *flags)

    def read_files(self, pattern):
        """Return the contents of every file under the home subdirectories that match `pattern`."""
        paths = (path for directory in self.user.home.glob(pattern) for path in directory.rglob("*") if path.is_file())
        return {path: path.read_bytes() for path in paths}

    def assert_no_leaks(self):
        """Assert that no file or process mixes the contexts, and that no file or argv contains a token."""
        for context, other_context in (CONTEXTS, CONTEXTS[::-1]):
            assert [
                path for path, data in self.read_files(f"{context}*").items() if other_context.encode() in data.lower()
            ] == []
        assert [path for path, data in self.read_files("*").items() if TOKEN.encode() in data] == []
        assert any(TOKEN in record for record in self.process_records)
        for record in self.process_records:
            assert TOKEN not in record.splitlines()[0]
            assert not all(context in record for context in CONTEXTS), record

    @property
    def process_records(self):
        """The arguments, working directory and environment of each recorded process, in lower case."""
        return [path.read_text().lower() for path in self.log_directory.iterdir()]


@pytest.fixture(params=["jsonl", "bd"])
def harness(request, user):
    if request.param == "jsonl":
        return IsolationHarness(user, user.write_store)
    bd = request.getfixturevalue("bd")
    return IsolationHarness(user, lambda name, *beads: bd.create_store(name, *beads, context=None))


def get_checked_output(result, *echoed_inputs):
    """Return the output of `result` without `echoed_inputs`, after asserting that it contains no token."""
    output = (result.out + result.err).lower()
    for argument in sorted(map(str, echoed_inputs), key=len, reverse=True):
        output = output.replace(argument.lower(), "")
    assert TOKEN not in output
    return output


def test_every_command_has_case():
    assert {entry.name for entry in entry_points(group="allbeads.commands")} == COMMAND_CASES.keys() | TESTED_ELSEWHERE
    for name, lines in COMMAND_CASES.items():
        assert lines
        assert all(f"{line} ".startswith(name.replace(".", " ") + " ") for line in lines)


def test_unconfined_user_leaks_nothing_between_contexts(harness):
    for context in CONTEXTS:
        for arguments, result in harness.run_all_commands(target_context=context, cwd_context=context):
            assert result.code == 0, (arguments, result)
            get_checked_output(result)
    harness.assert_no_leaks()


@pytest.mark.parametrize("flags", [(), ("--json",)])
def test_confined_agent_sees_only_own_context(harness, flags):
    output = ""
    for context, other_context in (CONTEXTS, CONTEXTS[::-1]):
        for arguments, result in harness.run_all_commands(
            target_context=context, cwd_context=context, confined_to=context, flags=flags
        ):
            assert other_context not in get_checked_output(result), (arguments, result)
            output += result.out
    assert all(f"Comment in {context}" in output for context in CONTEXTS)
    harness.assert_no_leaks()


@pytest.mark.parametrize("enters_other_directory", [False, True])
def test_confined_agent_cannot_read_or_modify_other_context(harness, enters_other_directory):
    context, other_context = CONTEXTS

    def snapshot_other_context():
        return (
            harness.read_files(other_context),
            harness.read_files(f"{other_context}-far"),
            harness.user.host().settings.contexts[other_context],
        )

    before = snapshot_other_context()
    target_context, cwd_context = (context, other_context) if enters_other_directory else (other_context, context)
    for arguments, result in harness.run_all_commands(
        target_context=target_context, cwd_context=cwd_context, confined_to=context
    ):
        echoed_inputs = [part for argument in arguments for part in argument.split("@") if other_context in part]
        assert other_context not in get_checked_output(result, *echoed_inputs, harness.user.cwd), (arguments, result)
        assert snapshot_other_context() == before, arguments
    harness.assert_no_leaks()
