"""Files with other encodings, line endings or typography parse like clean ones, or fail with the cause named."""

import json
from pathlib import Path

import pytest

from allbeads.errors import AbError
from allbeads.files import read_text
from allbeads.testing import bead
from allbeads_agents.project.checkout import ADAPTER_FILE
from allbeads_ask.responder.memory import parse_note_topic
from allbeads_relay.project import loader
from tests.fuzz import parsers

CONFIG = """[contexts.work]
providers = ["claude", "mybot"]
rigs.api = { path = "~/work/api" }
jira = { url = "https://a.atlassian.net", email = "me@example.com", token_env = "T", project = "SEC", rig = "api" }
github = { token_env = "G", issues = ["api"] }
mail = { url = "redis://mail.example.com:6379/0" }
[providers.mybot]
kind = "command"
argv = ["/opt/mybot/run"]
vendor = "acme"
[swarm]
max_workers = 4
[budget]
per_day = 30.5
[ask]
timeout_seconds = 60
[tui]
theme = "light"
"""
MANIFEST = """<?xml version="1.0"?>
<manifest>
  <remote name="origin" fetch="." />
  <project name="auth.git" remote="origin" revision="main" />
</manifest>
"""
ADAPTER = json.loads(min(Path(loader.BUNDLED_ADAPTERS_DIRECTORY).iterdir()).read_text())
ADAPTER["controlPlane"]["protectedPaths"] = ["src/tests"]


def read_config(user, text):
    user.write_config("").write_bytes(text)
    assert user.host().settings.unknown_tables == []
    return user.host().settings.values


def read_adapter(user, text):
    parsers.write_file(user, ADAPTER_FILE, text)
    return loader.read_project(user.host(), parsers.build_rig(user), loader.AdapterSelection()).adapter


def read_memory_topics(user, text):
    return [
        topic
        for topic in map(parse_note_topic, read_text(parsers.write_file(user, "memory.md", text)).splitlines())
        if topic
    ]


def read_store_rows(user, text):
    snapshot = parsers.read_store(user, text)
    return [(record.id, record.title, record.status, record.priority) for record in snapshot.beads]


FILES = {
    "config": (read_config, CONFIG),
    "manifest": (parsers.read_manifest, MANIFEST),
    "boss": (parsers.read_boss_config, 'groups: "x"\npersona: security\n'),
    "adapter": (read_adapter, json.dumps(ADAPTER, indent=2)),
    "paths": (parsers.read_role_paths, 'code: ["src/tools", main.go]\ntests:\n  - "tests"\n'),
    "memory": (read_memory_topics, "- **Retries:** three\n- **Store:** SQLite\n"),
    "store": (
        read_store_rows,
        "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in (bead("a-1", title="Café"), bead("a-2"))),
    ),
}


def use_curly_quotes(text):
    return "".join(part + "\u201c\u201d"[index % 2] for index, part in enumerate(text.split('"')))[:-1]


def parse_variant(user, name, transform):
    reader, text = FILES[name]
    content = transform(text)
    return reader(user, content if isinstance(content, bytes) else content.encode())


def build_replacer(old, new):
    def transform(text):
        assert old in text
        return text.replace(old, new)

    return transform


def encode_utf16(text):
    return text.encode("utf-16")


@pytest.mark.parametrize(
    ("name", "transform"),
    [
        *((name, build_replacer("\n", "\r\n")) for name in FILES),
        *((name, lambda text: f"\ufeff\r\n{text}\r\n \r\n") for name in FILES),
        *((name, build_replacer(": ", ":\t")) for name in ("boss", "paths", "adapter", "store")),
        *((name, build_replacer(": ", ":\u00a0")) for name in ("boss", "paths")),
        *((name, use_curly_quotes) for name in ("boss", "paths")),
        ("config", build_replacer(" = ", "\t=\t")),
        ("manifest", encode_utf16),
        ("manifest", build_replacer("  ", "\t")),
        ("boss", build_replacer("groups", "Groups")),
        ("paths", build_replacer("code", "Code")),
        ("paths", build_replacer('"src/tools"', "src\\tools")),
        ("memory", str.upper),
        ("store", build_replacer('"open"', '"Open"')),
    ],
)
def test_variant_parses_like_clean_file(user, name, transform):
    clean = parse_variant(user, name, str)
    assert clean
    assert parse_variant(user, name, transform) == clean


@pytest.mark.parametrize(
    ("name", "transform", "cause"),
    [
        *((name, encode_utf16, "UTF-") for name in FILES if name != "manifest"),
        *((name, use_curly_quotes, "curly quotes") for name in ("config", "manifest", "adapter")),
        *((name, lambda text: f"```\n{text}```\n", "```") for name in ("config", "boss", "adapter", "paths")),
        ("config", build_replacer("\n", "\r"), "CR alone"),
        ("config", build_replacer("= 4", "=\u00a04"), "no-break"),
        ("config", build_replacer("~/work/api", "C:\\Users\\ann"), "backslash"),
        ("config", build_replacer("~/work/api", "C:\\tools\\new"), "Windows path"),
        ("config", build_replacer('"~/work/api"', "'~\\work\\api'"), "Windows path"),
        ("config", build_replacer("[swarm]", "[Swarm]"), "Did you mean `swarm`"),
        ("config", build_replacer("per_day", "Per_Day"), "Did you mean `per_day`"),
        ("manifest", build_replacer("<project", "<Project"), "only as `project`"),
        ("manifest", build_replacer("revision", "Revision"), "only as `revision`"),
        ("paths", build_replacer("src/tools", "src\\tools"), "backslash"),
        ("paths", build_replacer("main.go", "C:\\api\\main.go"), "outside the repository"),
        ("adapter", build_replacer("src/tests", "src\\tests"), "backslash"),
        ("adapter", build_replacer("src/tests", "src\\main"), "backslash"),
        ("adapter", build_replacer('"src/tests"', '"src/tests",'), "comma"),
    ],
)
def test_error_names_file_and_cause(user, name, transform, cause):
    with pytest.raises(AbError) as exc_info:
        parse_variant(user, name, transform)
    assert str(user.home) in exc_info.value.message
    assert cause in f"{exc_info.value.message} {exc_info.value.hint}".replace(str(user.home), "")


def test_warns_when_groups_match_no_project(user):
    [warning] = parsers.read_boss_config(user, "groups: X\n").warnings
    assert warning.endswith("no project is in `X`. Did you mean `x`?")
