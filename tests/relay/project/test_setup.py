"""`ab relay setup`, `sync-adapters` and `doctor`, and the validation of adapters."""

import json
import shutil
import tomllib

import pytest

from allbeads.testing import bead
from allbeads_relay.project.role_bundles import add_checksum
from allbeads_relay.project.roles import ROLES

needs_sandbox = pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bwrap")


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def join_failures(result):
    return " ".join(check["detail"] for check in result["checks"] if check["status"] == "failed")


def test_setup_preserves_user_files_and_git_status(initialized):
    user_files = {"CLAUDE.md": "Mine", ".resources/README.md": "Mine", ".claude/agents/agent-relay-coder.md": "Mine"}
    initialized.write_files(
        {**user_files, ".git/info/exclude": "secret.txt", "secret.txt": "", ".codex/config.toml": ""}
    )
    status = initialized.run_git("status", "--porcelain", "-uall", "--", ".claude", ".codex", ".beads")
    assert initialized.run_relay("setup")["written"] == ["AGENTS.md", "GEMINI.md"]
    assert all((initialized.root / name).read_text() == "Mine" for name in user_files)
    assert (initialized.root / "GEMINI.md").read_text().startswith("@AGENTS.md\n")
    assert initialized.run_git("status", "--porcelain", "-uall") == status
    before = read_files(initialized.root)
    initialized.run_relay("setup")
    assert read_files(initialized.root) == before


def test_role_bundles_updated_unless_edited(initialized):
    (initialized.root / ".codex").mkdir()
    assert {bundle["provider"] for bundle in initialized.run_relay("sync-adapters")["roleBundles"]} == {"codex"}
    planner, coder, reviewer = (
        initialized.root / f".codex/agents/agent-relay-{role}.toml" for role in ("planner", "coder", "reviewer")
    )
    assert tomllib.loads(reviewer.read_text())["developer_instructions"] == ROLES["reviewer"].prompt
    planner.write_text(add_checksum(planner.read_text().replace("You plan", "An older text")))
    coder.write_text(edited := coder.read_text() + 'model = "mine"\n')
    assert [bundle["action"] for bundle in initialized.run_relay("sync-adapters")["roleBundles"]] == [
        "updated",
        "kept",
        "current",
    ]
    assert coder.read_text() == edited
    assert "You plan" in planner.read_text()


@pytest.mark.parametrize(
    ("link", "code"),
    [(".agents", 12), (".agents/agent-relay", 12), (".resources", 12), (".claude", 0), (".codex/agents", 0)],
)
@pytest.mark.parametrize("target", ["../outside", ".git/hooks"])
def test_symlinked_directory_not_written_through(project, link, code, target):
    outside = project.root / target
    outside.mkdir(exist_ok=True)
    before = sorted(outside.rglob("*"))
    (project.root / link).parent.mkdir(exist_ok=True)
    (project.root / link).symlink_to(outside)
    project.run_relay("init", code=12 if link.startswith(".agents") else 0)
    project.run_relay("setup", code=code)
    assert sorted(outside.rglob("*")) == before


def test_symlinked_cache_directory_rejected(initialized, tmp_path):
    (initialized.adapter_file.parent / "state").symlink_to(tmp_path)
    assert "through a link" in initialized.get_error_text("run", "shop-1")
    assert not list(tmp_path.glob("*.jsonl"))


def test_broken_symlink_not_written_through(initialized):
    (initialized.root / "AGENTS.md").symlink_to("../elsewhere.md")
    initialized.run_relay("setup")
    assert not (initialized.user.home / "elsewhere.md").exists()


def test_custom_resources_root_and_untracked_store_excluded(initialized):
    initialized.update_adapter("guidance", resourcesRoot="./ref [x]/")
    initialized.update_adapter("beads", tracked=False)
    initialized.run_relay("setup")
    assert (initialized.root / "ref [x]/README.md").exists()
    assert "??" not in initialized.run_git("status", "--porcelain")
    assert initialized.run_git("check-ignore", ".beads/new")


def test_adapter_selection_precedence(project):
    assert str(project.adapter_file) in project.get_error_text("setup")
    project.run_relay("init")
    shutil.copy(project.adapter_file, project.root / "other.json")
    named_flags, file_flags = ("--adapter", "example-app"), ("--adapter-file", "other.json")
    for flags, source in [((), "project"), (named_flags, "bundled"), ((*named_flags, *file_flags), "explicit-file")]:
        assert project.run_relay("sync-adapters", *flags)["adapterSource"] == source
    assert "Did you mean `example-app`" in project.get_error_text("doctor", "--adapter", "exampleapp")
    assert "gone.json" in project.get_error_text("setup", *named_flags, "--adapter-file", "gone.json")


def test_agent_relay_legacy_keys_accepted(initialized):
    adapter = initialized.adapter | {
        "$schema": "x.json",
        "providers": {"orchestratorOrder": ["agy"], "capabilities": {}},
    }
    initialized.adapter_file.write_bytes(b"\xef\xbb\xbf" + json.dumps(adapter, indent=1).replace("\n", "\r\n").encode())
    initialized.write_files(
        {".agents/agent-relay/config.json": {"adapter": "x", "providers": {"agy": None}, "git": {}}}
    )
    assert {bundle["provider"] for bundle in initialized.run_relay("setup")["roleBundles"]} == {"agy"}


@pytest.mark.parametrize(
    ("old", "new", "expected_text"),
    [
        ('"version": 1', '"version": 1,', "line 3"),
        ('"version": 1', '"version": 1, "version": 2', "twice"),
        ('"protectedPaths"', '"protectedPath"', "protectedPath"),
        ('"deliveryFull": []', '"deliveryFull": ["lint"]', "no gate group `lint`"),
        ('".resources"', '"../out"', "not in the project"),
        ('".resources"', '"."', "whole project"),
        ('".resources"', '"a\\u0000"', "resourcesRoot"),
        ('"groups": {}', '"groups": {"a": [{"name": "a", "cwd": "/etc"}]}', "not in the project"),
    ],
)
def test_invalid_adapter_error_names_file_and_cause(initialized, old, new, expected_text):
    initialized.adapter_file.write_text(initialized.adapter_file.read_text().replace(old, new))
    refusal = initialized.get_error_text("setup")
    assert expected_text in refusal
    assert str(initialized.adapter_file) in refusal


def test_misspelled_local_config_key_rejected(initialized):
    initialized.write_files({".agents/agent-relay/config.json": {"planApprovalRiskClass": ["normal-code"]}})
    assert "Did you mean `planApprovalRiskClasses`" in initialized.get_error_text("setup")


@needs_sandbox
def test_doctor_reports_failures_without_changes(initialized):
    assert not initialized.run_relay("doctor")["resourcesIgnored"]
    initialized.run_relay("setup")
    result = initialized.run_relay("doctor")
    assert result["resourcesIgnored"] and result["beadsStorePresent"] and all(result["instructionFiles"].values())
    initialized.update_adapter("providers", providerOrder=["one", "twin"])
    assert "2 vendor" in join_failures(initialized.run_relay("doctor", code=11))
    initialized.update_adapter("guidance", requiredFiles=["LAW.md"])
    initialized.update_adapter("beads", memoryKey="lost-key")
    initialized.update_adapter("repository", baseBranch="gone", worktreeSetupCommand=["scripts/up.sh"])
    initialized.update_adapter("gates", groups={"a": [{"name": "a", "command": ["no-such-tool"]}]})
    before = read_files(initialized.root)
    expected_text = join_failures(initialized.run_relay("doctor", code=12))
    assert all(text in expected_text for text in ("LAW.md", "lost-key", "`gone`", "scripts/up.sh", "no-such-tool"))
    assert read_files(initialized.root) == before
    shutil.rmtree(initialized.root / ".beads")
    result = initialized.run_relay("doctor", code=12)
    assert not result["beadsStorePresent"] and "bd init" in join_failures(result)


def test_run_rejects_mismatched_store(initialized):
    initialized.user.env["BEADS_DIR"] = str(initialized.user.write_store("other").parent)
    assert "unset BEADS_DIR" in initialized.get_error_text("run", "shop-1")
    initialized.update_adapter("beads", requiredDir=initialized.user.env.pop("BEADS_DIR"))
    assert "requiredDir" in initialized.get_error_text("run", "shop-1")


def test_external_store_redirected_unless_in_other_context(initialized):
    user = initialized.user
    shutil.rmtree(initialized.root / ".beads")
    initialized.update_adapter("beads", requiredDir=str(user.add_rig("diary", bead("d-1"), context="home").parent))
    assert "another context" in initialized.get_error_text("setup")
    initialized.update_adapter("beads", requiredDir=str(user.write_store("shared", bead("shared-1")).parent))
    initialized.run_relay("setup")
    assert [row["id"] for row in user.json("list", "--rig", "shop")] == ["shared-1"]


def test_doctor_confined_to_context(initialized):
    initialized.user.add_rig("diary", bead("d-1"), context="home")
    initialized.user.env["AB_CONTEXT"] = "home"
    assert "shop" not in initialized.get_error_text("doctor", code=2)
    assert "no rig" in initialized.get_error_text("doctor", "--rig", "shop", code=1)


@needs_sandbox
def test_prompt_has_uncommitted_instructions_and_same_name_gates_run(initialized):
    initialized.run_relay("setup")
    initialized.write_files(
        {"AGENTS.md": "Prices are whole cents.", ".agents/agent-relay/config.json": {"correctionLimit": 0}}
    )
    groups = {word: [{"name": "test", "command": [word]}] for word in ("false", "true")}
    initialized.update_adapter("gates", groups=groups, routing={"implementationDefault": list(groups)})
    initialized.run_relay("run", "shop-1", code=10)
    assert "Prices are whole cents." in next(initialized.user.home.glob(".local/state/**/prompt")).read_text()


def test_project_commands_render_text(project):
    project.commit_files({"Makefile": "test:\n", ".claude/settings.json": {}})
    for word, expected_text in [("init", "make test"), ("setup", "AGENTS.md"), ("doctor", "Coders: one")]:
        assert expected_text in project.user.run("relay", word).out
