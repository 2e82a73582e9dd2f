"""`ab relay init` detects a project's gates, install steps and providers."""

import json
import shutil
import subprocess

import pytest

from allbeads.testing import bead

UNITTEST_SOURCE = (
    "import unittest\n\nclass T(unittest.TestCase):\n    def test_it(self):\n        self.assertTrue({})\n"
)


def list_gate_commands(result):
    return [(gate.get("cwd", "."), " ".join(gate["command"])) for gate in result["gates"]]


@pytest.mark.parametrize("passes", [True, False])
@pytest.mark.parametrize("kind", ["make", "node", "python"])
def test_generated_adapter_runs_unmodified(project, kind, passes):
    program, files = {
        "make": ("make", {"Makefile": f"A := 1\n.PHONY: test\ntest:\n\t{str(passes).lower()}\n"}),
        "node": ("npm", {"package.json": {"scripts": {"test": str(passes).lower()}}}),
        "python": ("python3", {"tests/test_it.py": UNITTEST_SOURCE.format(passes)}),
    }[kind]
    if not (shutil.which(program) and shutil.which("bwrap")):
        pytest.skip(f"needs {program} and bwrap")
    project.commit_files(files)
    project.run_relay("init", "--providers", "one")
    project.write_files({".agents/agent-relay/config.json": {"correctionLimit": 0}})
    project.run_relay("setup")
    project.run_relay("doctor")
    result = project.run_relay("run", "shop-1", code=0 if passes else 10)
    assert [gate["status"] for gate in result["gates"] if gate["status"] != "passed"] == ([] if passes else ["failed"])
    if passes:
        assert [review["provider"] for review in project.run_relay("review", "shop-1", code=10)["reviews"]] == ["one"]


@pytest.mark.parametrize(
    ("lockfile", "install"),
    [
        ("pnpm-lock.yaml", "pnpm install --frozen-lockfile"),
        ("yarn.lock", "yarn install --frozen-lockfile"),
        ("bun.lockb", "bun install --frozen-lockfile"),
        ("package-lock.json", "npm ci"),
    ],
)
def test_node_workspaces_detected(project, lockfile, install):
    package = {"scripts": {"test": "vitest"}, "devDependencies": {"vitest": "1"}}
    project.commit_files(
        {
            lockfile: "",
            "package.json": {"workspaces": ["packages/*", "cli", "apps/**"], "scripts": {"lint": "eslint"}},
            "packages/new/package.json": {"scripts": {"test": 'echo "Error: no test specified" && exit 1'}},
            "packages/broken/package.json": "{",
            **{
                f"{directory}/package.json": package
                for directory in ("packages/a b", "cli", "apps/x", "node_modules/y")
            },
        }
    )
    result, manager = project.run_relay("init"), install.split()[0]
    run = f"{manager} run"
    assert list_gate_commands(result) == [(".", f"{run} lint"), ("packages/a b", f"{run} test"), ("cli", f"{run} test")]
    assert result["worktreeSetupCommand"] == install.split()
    assert all(name in str(result["notes"]) for name in ("apps/**", "packages/broken/package.json"))


def test_pnpm_workspace_file_parsed(project):
    listing = "packages:\r\n  # ours\r\n  - 'libs/*'\r\nonlyBuiltDependencies:\r\n  - other\r\n"
    package = {"scripts": {"test": "x"}}
    project.commit_files({"pnpm-lock.yaml": "", "pnpm-workspace.yaml": listing, "package.json": {}})
    project.commit_files({"libs/a/package.json": package, "other/package.json": package})
    assert list_gate_commands(project.run_relay("init")) == [("libs/a", "pnpm run test")]


@pytest.mark.parametrize(
    ("files", "install", "test"),
    [
        ({"uv.lock": 'name = "pytest"'}, "uv sync --frozen", "uv run --no-sync python -m pytest"),
        ({"poetry.lock": 'name = "pytest"'}, "poetry install", "poetry run python -m pytest"),
        ({"requirements.txt": "httpx"}, "-r requirements.txt pytest", ".venv/bin/python -m pytest"),
        ({"src/a/__init__.py": ""}, "-e . pytest", ".venv/bin/python -m pytest"),
        ({"Makefile": "test:\n\ttox\n"}, "", "make test"),
    ],
)
def test_python_environment_matches_declared_tooling(project, files, install, test):
    project.commit_files({"pyproject.toml": '[project]\nname = "a"\n', "tests/test_a.py": "", **files})
    result = project.run_relay("init")
    assert list_gate_commands(result) == [(".", test)]
    assert install in " ".join(result["worktreeSetupCommand"])


def test_go_rust_and_foundry_detected(project):
    names = ["go.mod", "tool/go.mod", "testdata/go.mod", "core/Cargo.toml", "core/a/Cargo.toml", "chain/foundry.toml"]
    project.commit_files(dict.fromkeys([*names, "chain/lib/forge-std/foundry.toml"], ""))
    assert list_gate_commands(project.run_relay("init")) == [
        *((".", "go test ./..."), ("tool", "go test ./..."), ("core", "cargo test --workspace")),
        *((".", "go vet ./..."), ("tool", "go vet ./..."), ("chain", "forge build"), ("chain", "forge test")),
    ]
    assert list(project.adapter["riskClasses"]) == ["documentation", "normal-code", "solidity-core"]
    assert project.adapter["gates"]["routing"]["implementationByRisk"]["solidity-core"] == ["tests", "solidity"]


def test_directory_name_quoted_in_setup_command(project, tmp_path):
    directory = "it's; touch x"
    project.commit_files({f"{directory}/package.json": {"scripts": {"test": "x"}, "dependencies": {"a": "1"}}})
    (tmp_path / "npm").write_text("#!/bin/sh\npwd\n")
    (tmp_path / "npm").chmod(0o755)
    argv, env = project.run_relay("init")["worktreeSetupCommand"], {"PATH": f"{tmp_path}:/bin"}
    assert subprocess.check_output(argv, cwd=project.root, env=env, text=True) == f"{project.root / directory}\n"


def test_adapter_names_only_existing_files(project):
    project.run_relay("init")
    assert project.adapter["repository"]["worktreeSetupCommand"] == project.adapter["guidance"]["requiredFiles"] == []
    project.commit_files(dict.fromkeys(["AGENTS.md", "docs/adr/1.md", "scripts/dev/worktree-setup.sh"], ""))
    project.run_relay("init", "--force")
    assert project.adapter["repository"]["worktreeSetupCommand"] == ["bash", "scripts/dev/worktree-setup.sh"]
    assert project.adapter["guidance"]["requiredFiles"] == ["AGENTS.md"]
    assert project.adapter["guidance"]["architectureRoots"] == ["docs/adr"]


@pytest.mark.parametrize(
    ("provider_names", "vendors"), [("one", 1), ("one,twin", 1), ("Two, one", 2), ("one,claude", 1)]
)
def test_review_vendor_count_limited_to_usable_vendors(project, provider_names, vendors):
    project.run_relay("init", "--providers", provider_names)
    assert project.adapter["providers"]["providerOrder"] == provider_names.lower().replace(" ", "").split(",")
    assert project.adapter["riskClasses"]["normal-code"]["reviewVendors"] == vendors


def test_init_in_empty_directory_reports_next_steps(user):
    user.cwd = user.home / "My App"
    user.cwd.mkdir()
    result = user.json("relay", "init")
    assert (result["name"], result["gates"]) == ("my-app", [])
    assert result["providers"] == ["claude", "codex", "agy", "opencode"]
    assert all(step in str(result["notes"]) for step in ("git init", "bd init", "bd remember"))
    assert [path.name for path in user.cwd.iterdir()] == [".agents"]
    user.write_store("My App", bead("a-1"))
    user.json("relay", "setup")
    assert [memory["key"] for memory in user.json("memories")] == ["relay-project-rules"]
    (user.cwd / ".codex").mkdir()
    assert user.json("relay", "init", "--force")["providers"] == ["codex"]
    (user.cwd / ".agents/agents/mine.md").touch()
    assert user.json("relay", "init", "--force")["providers"] == ["codex", "agy"]


def test_base_branch_defaults_to_remote_head(project):
    project.run_git("switch", "-qc", "topic")
    assert project.run_relay("init")["baseBranch"] == "main"
    project.run_git("remote", "add", "origin", str(project.root))
    project.run_git("update-ref", "refs/remotes/origin/release/dev", "HEAD")
    project.run_git("symbolic-ref", "refs/remotes/origin/HEAD", "refs/remotes/origin/release/dev")
    assert project.run_relay("init", "--force")["baseBranch"] == "release/dev"
    assert project.run_relay("init", "--force", "--base-branch", "topic")["baseBranch"] == "topic"


def test_existing_adapter_backed_up(project):
    project.write_files({".agents/agent-relay/adapter.json": "mine"})
    assert "--force" in project.get_error_text("init")
    for _ in range(2):
        project.run_relay("init", "--force", "--name", "new")
    assert project.adapter_file.with_suffix(".json.1.bak").read_text() == "mine"
    assert json.loads(project.adapter_file.with_suffix(".json.2.bak").read_text()) == project.adapter


@pytest.mark.parametrize(
    "flag", ["--providers=onee", "--providers=,", "--name=My App", "--base-branch=-x", "--base-branch=a b"]
)
def test_invalid_flag_writes_nothing(project, flag):
    project.get_error_text("init", flag, code=2)
    assert not (project.root / ".agents").exists()


def test_memory_seeded_once_in_bd_store(user, bd):
    user.cwd = bd.create_store("real", bead("real-1")).path
    assert user.json("relay", "init")["memory"] == "seeded"
    user.json("remember", "Mine", "--key", "relay-project-rules")
    assert user.json("relay", "init", "--force")["memory"] == "present"
    assert [memory["value"] for memory in user.json("memories")] == ["Mine"]
