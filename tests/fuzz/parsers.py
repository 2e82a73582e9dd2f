"""Fuzz targets: each parser as a function of a user and a text, with the fragments that its inputs are built from."""

import json
import tomllib
from collections.abc import Callable
from types import SimpleNamespace
from typing import NamedTuple

from allbeads.cli.arguments import parse_duration
from allbeads.config.toml_patch import patch_toml
from allbeads.config.validation import parse_config
from allbeads.model import Rig
from allbeads.protocols.agents import Assignment
from allbeads_ask.roles.config_parser import read_agent_file, read_path_config
from allbeads_ask.roles.project import AskProject
from allbeads_boss import layout
from allbeads_federation.edits.dates import parse_timestamp
from allbeads_github.pulls.codeowners import find_code_owners, parse_codeowners
from allbeads_jira.markup.adf import convert_adf_to_markdown
from allbeads_jira.markup.wiki import convert_markdown_to_wiki, convert_wiki_to_markdown
from allbeads_postmaster.guards.tool_calls import get_edited_paths, parse_claimed_identity
from allbeads_postmaster.locks.paths import normalize_lock_paths
from allbeads_postmaster.locks.patterns import patterns_overlap
from allbeads_providers.accounts import Account
from allbeads_providers.kinds import agy, claude, codex, command, opencode
from allbeads_providers.running.reports import parse_agent_report
from allbeads_storage.beads_directory import BeadsDirectory
from allbeads_storage.jsonl.reader import JsonlFile
from allbeads_storage.merging.stores import merge
from allbeads_swarm.commands.time_arguments import parse_future_time, parse_past_time
from allbeads_views.board.filters import parse_filter

_MANIFEST = "<manifest><remote name='o' fetch='.'/><default remote='o' revision='main'/>%s</manifest>"


class FuzzTarget(NamedTuple):
    """A parser. Its inputs are concatenations of `fragments`, substituted into `template`."""

    parse: Callable
    fragments: list[str]
    template: str = "%s"


def write_file(user, name, text):
    """Write text or bytes to `name` in the user's home directory, and return the path."""
    path = user.home / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return str(path)


def build_rig(user):
    return Rig("work", "api", str(user.home), "trusted", has_boss=False)


def check_config_patching(user, text):
    values = parse_config(user.host(), text)
    for expected in (values | {"a": {"b": {"c": 1}}}, dict(list(values.items())[1:])):
        if (result := patch_toml(text, expected)) is not None:
            assert tomllib.loads(result).keys() == expected.keys()


def read_store(user, text):
    file = JsonlFile.read(write_file(user, "issues.jsonl", text))
    file.require_readable()
    return file.to_snapshot()


def merge_stores(_user, text):
    """Split `text` at `|` into a base and two sets of added lines, and run the three-way merge."""
    base, our_lines, their_lines = (part.encode() for part in [*text.split("|", 2), "", ""][:3])
    return merge(base, base + our_lines, their_lines + base)


def read_manifest(user, text):
    write_file(user, layout.MANIFEST_PATH, text)
    return layout.read_boss_layout(str(user.home), "https://git.example.com/team/boss.git")


def read_boss_config(user, text):
    write_file(user, layout.BOSS_CONFIG_PATH, text)
    return read_manifest(user, _MANIFEST % "<project name='a' groups='x'/>")


def read_store_config(user, text):
    write_file(user, ".beads/config.yaml", text)
    return BeadsDirectory(str(user.home / ".beads"))._parse_config("config.yaml")


def check_lock_patterns(user, text):
    lock_paths = normalize_lock_paths(build_rig(user), [text, "src/**/*.py"])
    for lock_path in lock_paths[:4]:
        assert patterns_overlap(lock_path.pattern, lock_path.pattern)
        assert patterns_overlap(lock_path.pattern, lock_paths[-1].pattern) == patterns_overlap(
            lock_paths[-1].pattern, lock_path.pattern
        )


def parse_patch(user, text):
    event = {"tool_name": "apply_patch", "tool_input": {"command": text}, "cwd": str(user.home)}
    return get_edited_paths(event, str(user.home))


def parse_guarded_call(_user, text):
    parse_claimed_identity({"tool_name": "Bash", "tool_input": {"command": text}, "hook_event_name": "PreToolUse"})
    call = {"tool_name": "mcp__ab__register_agent", "tool_input": {}, "tool_response": text}
    parse_claimed_identity(call | {"hook_event_name": "PostToolUse"})


def parse_agent_file(user, text):
    return read_agent_file(AskProject.from_rig(user.host(), build_rig(user)), write_file(user, "AGENT.md", text))


def read_role_paths(user, text):
    write_file(user, "agents/paths.yaml", text)
    return read_path_config(AskProject.from_rig(user.host(), build_rig(user)))


def check_adf_conversion(_user, document):
    assert isinstance(convert_adf_to_markdown(document), str)


def feed_transcripts(user, events):
    """Feed `events` to each provider's transcript parser, then parse its last message as a report."""
    home = str(user.home)
    workspace = SimpleNamespace(home=home, worktree=home)
    for kind in (agy, claude, codex, command, opencode):
        assignment = Assignment(workspace, "coder", "a-1", "", 1)
        transcript = kind._Transcript(
            Account("a", "work", home), None, json.dumps, assignment, lambda _, totals: [*totals]
        )
        for event in events:
            transcript.feed_line(json.dumps(event).encode(), is_stderr=False)
        parse_agent_report(transcript.last_message, "coder")


_YAML = [*"\n\t :-[]{},#'\"?|>", "\n  ", ": ", "- ", "&a ", "*a", "<<", "!!int ", "!!timestamp ", "!!bool ", "!!set "]
_YAML += ["2024-13-45", "0x_", "=", '"\\U99999999"', '"\\ud800"', '"\\0"', "version: ", "1", "x"]
_TIMES = [*"0179:.+- /smhdwTZ", "99999", "am", "pm", "2030-01-31", "0001-01-01", "9999-12-31T23:59", "+23:59", "nan"]
_BEAD = '{"id":"a-1","title":"T",%s}\n'
_FIELDS = ("priority", "status", "labels", "dependencies", "comments", "updated_at", "closed_at", "metadata")
_VALUES = ("null", "1e999", '"x"', "[1]", "[{}]", '[{"id":[],"depends_on_id":{}}]', "{}", '"0001-01-01T00:00:00+09:00"')
_LINES = [_BEAD % f'"{field}":{value}' for field in _FIELDS for value in (*_VALUES, '"9999-12-31T23:59:59Z"')]
_LINES += [*'|||||||||{}[]\n"', "<<<<<<< a\n", "=======\n", ">>>>>>> b\n", '{"_type":"memory","key":[]}\n']
_ELEMENTS = ("project", "remote", "default", "include", "extend-project", "remove-project", "annotation")
_XML = [f"<{tag} name='{name}'/>" for tag in _ELEMENTS for name in ("a", "", "../a", "//[", "default.xml")]
_XML += [f"<remote name='b' fetch='{url}'/><project name='c' remote='b'/>" for url in ("//[", "a:b", "ssh://a:x", "")]
_XML += ["<project name='p'>", "</project>", "<project name='q'><project name='r'/></project>", "&"]
_MARKUP = [*"*_-[]|{}\\#!~`>\n ", "{code}", "{code:", "{quote}", "{{", "}}", "h1. ", "||", "http:a", "&#00;", "{color:"]
_MARKUP += ["1. ", "- ", "[a](b)", "![](", "|a|\n|-|\n", "```", "a"]

FUZZ_TARGETS = {
    "config": FuzzTarget(
        check_config_patching,
        [
            *"\n=.[]{}\"' #1",
            "a",
            "a.b = 1\n",
            "[a]\n",
            "[a.b]\n",
            "[[a]]\n",
            "b = {c = 1}\n",
            "# x\n",
            "x = 07:32:00\n",
        ],
    ),
    "store": FuzzTarget(read_store, _LINES),
    "merge": FuzzTarget(merge_stores, _LINES),
    "manifest": FuzzTarget(read_manifest, _XML, _MANIFEST),
    "boss config": FuzzTarget(read_boss_config, [*_YAML, "groups: "], "persona: %s"),
    "store config": FuzzTarget(read_store_config, _YAML, "issue-prefix: %s"),
    "lock patterns": FuzzTarget(check_lock_patterns, [*"*?/.{},a[ ~", "**", "..", "{,}", "{a,b}"]),
    "seconds": FuzzTarget(lambda _, text: parse_duration(text), _TIMES),
    "until": FuzzTarget(lambda _, text: parse_future_time(text), _TIMES),
    "since": FuzzTarget(lambda _, text: parse_past_time(text), _TIMES),
    "due": FuzzTarget(lambda _, text: parse_timestamp(text), _TIMES),
    "from wiki": FuzzTarget(lambda _, text: convert_wiki_to_markdown(text), _MARKUP),
    "to wiki": FuzzTarget(lambda _, text: convert_markdown_to_wiki(text), _MARKUP),
    "codeowners": FuzzTarget(
        lambda _, text: find_code_owners(parse_codeowners(text), ["a/b.py", "a" * 40]), [*"*?/\\[]!#@ \na", "**"]
    ),
    "report": FuzzTarget(
        lambda _, text: parse_agent_report(text, "ask"),
        [*'{}[],:"`\n ', '"answer":', '"status":', "NaN", '"\\ud800"', "1"],
    ),
    "patch": FuzzTarget(parse_patch, [*"\n /.~a", "*** Add File: ", "*** Move to: ", "*** Begin Patch\n"]),
    "guarded call": FuzzTarget(
        parse_guarded_call, [*'\n ;(/["a', "ab lock ", "(ab mail ", "--as ", '{"name":'], "%s --as"
    ),
    "filter": FuzzTarget(lambda _, text: parse_filter(text, ["work"]).matches_fields(text=text), [*"@#/p14 a", "work"]),
    "agent file": FuzzTarget(
        parse_agent_file, [*_YAML, "permissions:", "load: ", "watches: ", "code: "], "---\n%s\n---\nText"
    ),
    "agent prose": FuzzTarget(parse_agent_file, [*"# \n{-", "---\n", "code:"], "permissions:%s"),
    "role paths": FuzzTarget(read_role_paths, [*_YAML, "tests: ", "..", "/"], "code: %s"),
}
