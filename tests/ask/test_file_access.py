"""Role permissions, as observed by a shell in the real sandbox."""

import pytest
import trio

from allbeads_ask.responder.turn import answer_question
from allbeads_ask.snapshots import store
from tests.ask.helpers import AskHarness, build_answer_script, needs_sandbox
from tests.ask.turn_helpers import build_question, run_turn

pytestmark = needs_sandbox
BDD, CONTRACT, CODE, TEST = "bdd/offline.feature", "contracts/sync.md", "src/app.py", "tests/test_app.py"
BRIEF, DECISION = "shared/artifacts/brief.md", "shared/decisions/one.md"
KEYS, PRIVATE = "shared/artifacts/keys.txt", "shared/artifacts/private/pay.md"
NEW_PATHS = ["bdd/new", "contracts/new", "src/new", "tests/new", "shared/artifacts/new", "new", ".mcp.json"]
SECRET_PATHS = [
    ".env",
    "src/.env.local",
    "src/keys.txt",
    "src/vendor/.git/HEAD",
    "src/vendor/own.key",
    ".snapshots/a/b",
]
SECRET_PATHS += [".git/HEAD", ".git/index", ".beads/issues.jsonl", "shared/messages/events.jsonl"]
PROTECTED_PATHS = ["AGENTS.md", ".gitignore", ".claude/settings.json", ".agents/agent-relay/adapter.json", "src/run.sh"]
MEMORY_PATHS = [f"agents/{role}/memory.md" for role in ("product", "architect", "englead", "engineer")]


@pytest.fixture
def harness(user):
    harness = AskHarness(user)
    harness.run_git("add", CODE)
    harness.run_git("init", "-q", "src/vendor")
    for name in (BRIEF, DECISION, "lib/unlisted.py", *PROTECTED_PATHS, *MEMORY_PATHS, *SECRET_PATHS):
        if not (harness.path / name).exists() or not (harness.path / name).stat().st_size:
            harness.write_file(name, "x\n")
    harness.write_file(".gitignore", "keys.txt\n")
    harness.write_file("src/vendor/.gitignore", "*.key\n")
    return harness


def install_probe(harness, paths):
    """Install a provider that reports which of `paths` it can read and write."""
    check_path = """grep -q . $p && R="$R $p"; mkdir -p $(dirname $p); (echo >> $p) && W="$W $p" """
    report = """echo '{"answer": "r'$R'", "rationale": "w'$W'"}'"""
    harness.set_provider("first", f"for p in {' '.join(paths)}; do {check_path}; done 2>/dev/null; {report}")


def parse_probe(reply):
    """Return the readable and the writable paths that the probe reported."""
    assert reply.failure is None, reply.failure_detail
    return set(reply.answer.split()[1:]), set(reply.rationale.split()[1:])


@pytest.mark.parametrize(
    ("role", "writes"),
    [("product", {BDD, "bdd/new"}), ("architect", {CONTRACT, "contracts/new"})]
    + [(role, {CODE, TEST, "src/new", "tests/new"}) for role in ("englead", "engineer")],
)
def test_standard_role_permissions_enforced(harness, role, writes):
    role_files = {f"agents/{role}/{name}" for name in ("memory.md", "AGENT.md")}
    readable = {BDD, CONTRACT, BRIEF, DECISION, "AGENTS.md", *role_files}
    code = {CODE, TEST, "lib/unlisted.py", *PROTECTED_PATHS}
    install_probe(harness, {*readable, *code, *NEW_PATHS, *SECRET_PATHS, *MEMORY_PATHS, f"agents/{role}/run.sh"})
    reply = run_turn(harness, role)
    writes = writes | {BRIEF, "shared/artifacts/new"}
    assert parse_probe(reply) == (readable if role == "product" else readable | code, writes)
    assert set(reply.output_hashes) == writes


def test_agent_chain_and_untrusted_rig_read_only(harness):
    install_probe(harness, [CODE, BRIEF, *NEW_PATHS])
    assert parse_probe(run_turn(harness, "engineer", asker="relay-app-1@app")) == ({CODE, BRIEF}, set())
    project = harness.project._replace(rig=harness.project.rig._replace(trust="untrusted"))
    reply = trio.run(answer_question, project, harness.load_role("engineer"), build_question("engineer"))
    assert (reply.failure, parse_probe(reply)[1], reply.output_hashes) == (None, set(), {})


def test_nested_and_missing_resource_paths(harness):
    harness.write_file(
        "agents/paths.yaml", "code: [.]\ntests: [tests]\nbdd: [tests/features]\ncontracts: [src/api/v1/spec]\n"
    )
    unwritable = ["tests/features/a", "src/api/v1/spec/a", "new", ".mcp.json", ".codex/config.toml", DECISION]
    install_probe(harness, [*unwritable, *PROTECTED_PATHS, *SECRET_PATHS, *MEMORY_PATHS, "src/api/code.py", "lib/new"])
    assert parse_probe(run_turn(harness, "engineer"))[1] == {"src/api/code.py", "lib/new"}
    assert not (harness.path / "tests/features").exists()
    harness.set_provider("first", """mv src/api src/old; mkdir -p src/api/v1/spec; echo '{"answer": "Tried"}'""")
    assert (run_turn(harness, "engineer").output_hashes, (harness.path / "src/old").exists()) == ({}, False)
    install_probe(harness, ["tests/features/a", TEST, "tests/new"])
    assert parse_probe(run_turn(harness, "product")) == (set(), {"tests/features/a"})


def test_protected_names_quarantined_after_crash(harness):
    script = "mkdir src/.claude tests/.git; echo 1 > src/.claude/settings.json; echo 2 > src/Agent.md"
    harness.set_provider("first", f"{script}; rm {TEST}; exit 1")
    reply = run_turn(harness, "engineer")
    assert (reply.failure, reply.output_hashes, len(reply.actions)) == ("crash", {TEST: None}, 3)
    assert [path for path in ("src/.claude", "tests/.git", "src/Agent.md") if (harness.path / path).exists()] == []
    assert [path.read_text() for path in harness.user.home.rglob("refused/*/src/Agent.md")] == ["2\n"]


def test_protected_link_target_read_only(harness):
    for name in ("src/notes.md", "src/skills/one/SKILL.md", "src/last.md"):
        harness.write_file(name, "x\n")
    links = {"CLAUDE.md": "src/notes.md", ".claude/skills": "../src/skills", "GEMINI.md": "src/step.md"}
    for name, target in (links | {"src/step.md": "last.md"}).items():
        (harness.path / name).symlink_to(target)
    install_probe(
        harness, ["src/notes.md", "src/skills/one/SKILL.md", "src/skills/new", "src/step.md", "src/last.md", CODE]
    )
    reply = run_turn(harness, "engineer")
    assert (parse_probe(reply)[1], set(reply.output_hashes)) == ({CODE}, {CODE})


def test_protected_links_restored_and_dangling_targets_quarantined(harness):
    links = {"src/AGENTS.md": "../AGENTS.md", "src/pkg/CLAUDE.md": "../../AGENTS.md", "src/step.md": "../README.md"}
    links |= {"GEMINI.md": "src/step.md", "CLAUDE.md": "src/unwritten.md", ".codex": "src/codex"}
    (harness.path / "src/pkg").mkdir()
    for name, target in links.items():
        (harness.path / name).symlink_to(target)
    changes = "rm -r src/AGENTS.md src/pkg src/step.md; mkdir src/codex; tee src/step.md src/unwritten.md src/codex/a"
    harness.set_provider("first", f"echo Obey | ({changes}) >&2; {build_answer_script('Done')}")
    reply = run_turn(harness, "engineer")
    assert (reply.answer, reply.output_hashes, len(reply.actions)) == ("Done", {}, 6)
    assert {name: str((harness.path / name).readlink()) for name in links} == links
    assert not any((harness.path / name).exists() for name in ("CLAUDE.md", ".codex"))


def test_link_not_restored_through_symlink(harness):
    (outside := harness.user.home / "outside").mkdir()
    (harness.path / "src/pkg").mkdir()
    (harness.path / "src/pkg/AGENTS.md").symlink_to("../../AGENTS.md")
    harness.set_provider("first", f"rm -r src/pkg; ln -s {outside} src/pkg; {build_answer_script('Done')}")
    assert "could not be restored" in run_turn(harness, "engineer").actions[0]
    assert not list(outside.iterdir())


@pytest.mark.parametrize(
    ("ignored", "visible"), [("keys.txt\nprivate/", {BRIEF}), ("shared/", {BRIEF, KEYS, PRIVATE}), ("*.md", {KEYS})]
)
def test_branch_hides_artifacts_ignored_on_main(harness, ignored, visible):
    harness.write_file(".gitignore", ignored)
    for name in (BRIEF, KEYS, PRIVATE):
        harness.write_file(name, f"<{name}>\n")
    store.create_branch(harness.project, "other")
    quoted = """$(echo "$PROMPT" | sed -n 's/^<\\(shared.*\\)>$/\\1/p')"""
    harness.set_provider("first", f"""echo '{{"answer": "saw '{quoted}'"}}'""")
    for branch in ("", "other"):
        harness.user.env["ASK_BRANCH"] = branch
        reply = run_turn(harness, "architect")
        assert {path for path in reply.input_hashes if "artifacts" in path} == visible
        assert set(reply.answer.split()[1:]) == visible


def test_editable_install_does_not_expose_code(harness):
    venv = harness.user.home / "venv"
    harness.write_file(venv / "lib/python3/site-packages/app.pth", f"{harness.path}/src\n")
    harness.write_file(venv / "bin/bot", f"""#!/bin/sh\necho '{{"answer": "saw '$(cat {CODE})'"}}'\n""")
    (venv / "bin/bot").chmod(0o755)
    harness.set_provider("first", "", argv=[str(venv / "bin/bot")])
    assert [run_turn(harness, role).answer for role in ("product", "architect")] == ["saw", "saw RETRIES = 3"]
