"""Each distribution works with only its declared dependencies, and the others work without it."""

import json
import socket
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from allbeads.testing import Result, bead
from tests.install.wheels import get_installed_members
from tests.install.workspace import MEMBERS, read_pyproject
from tests.relay.helpers import RelayHarness

KERNEL = "allbeads-kernel"
PLUGINS = [name for name in MEMBERS if name != KERNEL]
OPTIONAL_IMPORTS = {
    "allbeads-views": {"textual", "markdown_it"},
    "allbeads-swarm": {"textual", "allbeads_views"},
    KERNEL: {"pytest"},
}
"""Packages that a distribution's modules may fail to import, because only an extra installs them."""

CONFIG = """
[contexts.work]
providers = ["mybot"]
rigs.api.path = "~/api"
accounts.mybot.model = "small"
jira = { url = "http://127.0.0.1:PORT", token_env = "UNSET_JIRA", project = "SEC", rig = "api" }
github = { url = "http://127.0.0.1:PORT", token_env = "UNSET_GITHUB" }
budget.per_day = 5
sheriff = {}
mail.timeout = 1

[providers.mybot]
kind = "command"
argv = ["true"]
"""
TABLES = ("ask", "brief", "budget", "init", "nudgers", "postmaster", "relay", "sheriff", "storage", "swarm", "tui")


def get_required_members(name):
    """Return `name` and the workspace members that it transitively requires."""
    direct = {
        Requirement(text).name for text in read_pyproject(MEMBERS[name])["project"]["dependencies"]
    } & MEMBERS.keys()
    return {name}.union(*map(get_required_members, direct))


def list_modules(name):
    source = MEMBERS[name] / "src"
    paths = (path.relative_to(source).with_suffix("") for path in source.rglob("*.py") if path.stem != "__main__")
    return sorted(".".join(path.parts).removesuffix(".__init__") for path in paths)


@pytest.fixture
def run_probe(user, wheelhouse):
    def run(environment, commands, modules=()):
        script = Path(__file__).with_name("probe.py")
        output = wheelhouse.run_program(user, environment, "python", "-P", script, json.dumps([modules, commands]))
        import_errors, results = json.loads(output)
        return import_errors, dict(zip(commands, map(Result._make, results), strict=True))

    return run


def assert_plugins_load(results, members):
    listed = results["plugins list --json"]
    assert {plugin["distribution"]: plugin["error"] for plugin in listed.json} == dict.fromkeys(members)
    assert (results["--help"].code, listed.code) == (0, 0)


@pytest.mark.parametrize("name", MEMBERS)
def test_member_works_with_only_declared_dependencies(name, wheelhouse, tmp_path, run_probe):
    environment = wheelhouse.create_environment(tmp_path / "venv", name)
    assert get_installed_members(environment) == get_required_members(name)
    import_errors, results = run_probe(environment, ["plugins list --json", "--help"], list_modules(name))
    assert_plugins_load(results, get_required_members(name))
    assert {
        module: missing for module, missing in import_errors.items() if missing not in OPTIONAL_IMPORTS.get(name, ())
    } == {}

    if import_errors:
        extras = ",".join(read_pyproject(MEMBERS[name])["project"]["optional-dependencies"])
        wheelhouse.install_packages(environment, f"{name}[{extras}]")
        assert run_probe(environment, [], list(import_errors))[0] == {}


@pytest.mark.parametrize("name", PLUGINS)
def test_other_members_work_without_plugin(name, wheelhouse, tmp_path, user, run_probe):
    remaining = {member for member in MEMBERS if name not in get_required_members(member)}
    environment = wheelhouse.create_environment(tmp_path / "venv", *remaining)
    assert get_installed_members(environment) == remaining
    user.write_store("api", bead("api-1"), bead("api-2", "api-1"))
    with socket.socket() as reserved:  # reserves a port with no listener
        reserved.bind(("127.0.0.1", 0))
        tables = "".join(f"[{table}]\n" for table in TABLES)
        user.write_config(CONFIG.replace("PORT", str(reserved.getsockname()[1])) + tables)
        _, results = run_probe(environment, ["plugins list --json", "--help", "doctor --json", "ready --json"])
    assert_plugins_load(results, remaining)
    assert [result.err for result in results.values() if "Traceback" in result.err] == []

    doctor, ready = results["doctor --json"], results["ready --json"]
    if "allbeads-setup" in remaining:
        errors = [finding for finding in doctor.json["findings"] if finding["status"] == "error"]
        failed_checks = [finding["check"] for finding in errors if "$UNSET_" not in finding["message"]]
        assert failed_checks == (["stores"] if name == "allbeads-storage" else []), errors
    else:
        assert doctor.code == 2
    if {"allbeads-storage", "allbeads-federation"} <= remaining:
        assert [ready_bead["id"] for ready_bead in ready.json] == ["api-1"]
    else:
        cause = (
            "No installed plugin reads Beads stores" if "allbeads-federation" in remaining else "There is no command"
        )
        assert ready.code and cause in ready.out


def test_missing_sandbox_or_redis_plugin_is_reported_without_fallback(wheelhouse, tmp_path, user, run_probe):
    """There is no fallback to an unsandboxed agent, or to a local lock where a shared one is configured."""
    environment = wheelhouse.create_environment(
        tmp_path / "venv", *MEMBERS.keys() - {"allbeads-sandbox", "allbeads-redis"}
    )
    app = RelayHarness(user)
    [relay] = run_probe(environment, ["relay run app-1 --json"])[1].values()
    assert relay.code == 12
    assert "allbeads-sandbox" in relay.out
    assert app.count_turns("coder", "first") == 0

    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        url = f"redis://127.0.0.1:{reserved.getsockname()[1]}"
        user.write_config(f'[contexts.work]\nrigs.app.path = "~/app"\nmail.url = "{url}"\n')
        [lock] = run_probe(environment, ["lock acquire app.txt --as ann@app --json"])[1].values()
    assert lock.code == 1
    assert "allbeads[redis]" in lock.out
