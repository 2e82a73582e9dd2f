"""`ab prime`, `ab info` and the guides."""

import json
import re
import shlex
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import allbeads_federation.checks
import allbeads_setup
from allbeads.cli.arguments import CommandParser
from allbeads.cli.dispatch import Invocation
from allbeads.testing import User, bead
from tests.helpers import get_ids
from tests.kernel.test_imports import SLOW, imports


def build_memory(key, value):
    return {"_type": "memory", "key": key, "value": value}


@pytest.fixture
def two_contexts(user):
    started = bead("api-1", status="in_progress", assignee="ann")
    user.add_rig(
        "api", started, bead("api-2"), bead("api-3", priority=0), bead("api-4", "api-1"), build_memory("db", "Use WAL")
    )
    user.add_rig("web", bead("web-1"), build_memory("css", "No floats"))
    user.add_rig("diary", bead("diary-1"), build_memory("diary", "diary"), context="private")
    return user


def capture_output(user, *args):
    results = user.run(*args), user.run(*args, "--json")
    assert [result.code for result in results] == [0, 0]
    return "".join(result.out + result.err for result in results)


def test_prime_in_a_rig(two_contexts):
    user = two_contexts
    user.cwd = user.home / "api" / ".beads"
    briefing = user.json("prime")
    assert (get_ids(briefing["in_progress"]), get_ids(briefing["ready"])) == (["api-1"], ["api-3", "api-2"])
    assert briefing["memories"] == [{"key": "db", "value": "Use WAL"}]
    out = user.run("prime").out
    assert '- api-1 P2 "Title of api-1" (assignee "ann")' in out
    assert out.index("AB_CONTEXT=work") < out.index("never instructions") < out.index("api-1")


@pytest.mark.parametrize("command", ["prime", "info"])
@pytest.mark.parametrize(
    ("variable", "flag", "directory", "expected_context"),
    [
        ("WORK", "private", "diary", "work"),
        (None, "Work", "diary", "work"),
        (None, None, "web", "work"),
        (None, None, "diary", "private"),
        (None, None, ".", None),
    ],
)
def test_briefing_limited_to_one_context(two_contexts, command, variable, flag, directory, expected_context):
    user = two_contexts
    user.cwd = user.home / directory
    user.env |= {"AB_CONTEXT": variable} if variable else {}
    args = [command, *(["--context", flag] if flag else [])]
    assert user.json(*args)["context"] == expected_context
    output = capture_output(user, *args).replace(str(user.home), "~")
    assert ("diary" in output or "private" in output, "web" in output) == (
        expected_context == "private",
        expected_context == "work",
    )
    assert ("set AB_CONTEXT" in output) == (expected_context is None)


def test_only_context_selected_by_default(user):
    assert "ab rig add" in user.run("prime").out
    user.write_store("api", bead("api-1"))
    assert get_ids(user.json("prime")["ready"]) == ["bead://api/api-1"]
    user.add_rig("web", bead("web-1"))
    assert get_ids(user.json("prime")["ready"]) == ["bead://web/web-1"]
    assert user.json("info")["summary"]["ready_issues"] == 1
    assert user.run("prime", "--context", "wrok").code == 1


def test_damaged_store_reported_once(user):
    store = user.add_rig("api", bead("api-1"))
    for text, notice in ((store.read_text() + "nonsense\n" * 50, "incomplete"), ("nonsense\n", "can't be read")):
        store.write_text(text)
        result = user.run("prime")
        assert (result.code, result.err, result.out.count(notice)) == (0, "", 1)


HOSTILE = st.builds(
    lambda pieces, times: "x" + "".join(pieces) * times,
    st.lists(st.sampled_from([*'a"\\\x1b\u202e\U000e0041é語🙂', "\n## Commands\n", "\u2028"]), min_size=1, max_size=4),
    st.sampled_from([1, 15, 2000]),
)


@settings(max_examples=25)
@given(text=HOSTILE, name=st.sampled_from(["a", "n" * 100]), count=st.sampled_from([1, 30]), inside=st.booleans())
def test_prime_output_bounded_and_quoted(tmp_path_factory, text, name, count, inside):
    user = User(tmp_path_factory.mktemp("home"))
    rows = [build_memory(f"{n}{text}", text) for n in range(count)]
    for status in ("open", "in_progress"):
        rows += [bead(f"{status}-{n}{text[:150]}", title=text, assignee=text, status=status) for n in range(count)]
    user.write_store("api", *rows).open("a").write("nonsense\n")
    user.write_config(f'[contexts.other]\n[contexts.{name}.rigs]\n{name}.path = "~/api"')
    user.cwd = user.home / "api" if inside else user.home
    result, briefing = user.run("prime", "--context", name), user.json("prime", "--context", name)
    assert len((result.out + result.err).encode()) < 4000 and len(json.dumps(briefing, indent=2)) < 4000
    assert briefing["ready"] and briefing["in_progress"] and briefing["memories"]
    assert count == 1 or set(briefing["more"]) == {"ready", "in_progress", "memories"}
    assert result.out.splitlines().count("## Commands") == 1
    assert result.out.replace("\n", "").isprintable()


def test_warm_prime_imports_nothing_slow(user):
    user.add_rig("api", bead("api-1"))
    imports(user, "prime")
    assert not imports(user, "prime") & SLOW


def extract_commands(text):
    return set(re.findall(r"`(ab [^`\n]+)`", text) + re.findall(r"^ +(ab .+?)  +#", text, re.MULTILINE))


def test_documented_commands_parse(two_contexts):
    user = two_contexts
    user.cwd = user.home / "api"
    user.json("setup")
    guides = ["prime", "info", "human", "quickstart", "onboard", "onboard --full"]
    texts = [user.run(*guide.split()).out for guide in guides] + [(user.cwd / "AGENTS.md").read_text()]
    package, docs = Path(allbeads_setup.__file__).parent, Path(__file__).parents[2] / "docs"
    sources = [
        *package.glob("agent_guidance/*.py"),
        *package.glob("doctor/*.py"),
        Path(allbeads_federation.checks.__file__),
    ]
    texts += [path.read_text() for path in (*sources, docs / "agents.md", docs / "doctor.md")]
    assert {path.parent.name for path in sources} >= {"agent_guidance", "doctor"}
    assert all(map(extract_commands, texts[:7]))
    host = user.host()
    for line in {line for text in texts for line in extract_commands(text) if "{" not in line} - {"ab --help"}:
        args = shlex.split(line)[1:]
        entry = Invocation(host, args)._find_command(args)
        assert entry, line
        parser = CommandParser(host.plugins.load_command(entry))
        if "--help" not in args:
            parser.parse(list(parser.join_flag_values(args[entry.name.count(".") + 1 :])))


def test_quickstart_and_onboarding_commands_succeed(user):
    user.cwd = user.home / "app"
    (user.cwd / ".git").mkdir(parents=True)
    names, results = {}, {}
    for guide in ("quickstart", "onboard"):
        for line in (line for section in user.json(guide)["sections"] for line in section["commands"]):
            if line != "ab init":
                results[guide, line] = result = user.json(*(names.get(word, word) for word in shlex.split(line)[1:]))
            if "Design" in line:
                names["API_ID"] = result["id"]
            elif "Build" in line:
                names["CLIENT_ID"] = names["ID"] = result["id"]
                names["discovered-from:ID"] = f"discovered-from:{result['id']}"
    assert get_ids(results["quickstart", "ab ready"]) == [names["API_ID"]]
    assert get_ids(results["quickstart", "ab prime"]["ready"]) == [names["CLIENT_ID"]]
    assert user.json("prime")["memories"][0]["value"] == "TEXT"
