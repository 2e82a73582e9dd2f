"""Hot commands import no slow library. Agents run them constantly, and imports dominate their run time."""

import pytest

from allbeads.testing import bead

SLOW = {"pydantic", "pydantic_settings", "trio", "httpx", "rich", "questionary", "stevedore", "importlib.metadata"}
HOT_COMMANDS = ["ready", "list", "blocked", "show web-1", "search title", "stats", "why web-1", "brief"]


def imports(user, command):
    """Run `command` in a subprocess, and return the names of the modules that it imported."""
    user.env["PYTHONVERBOSE"] = "1"
    result = user.spawn(*command.split(), "--json")
    assert result.code == 0
    assert result.json
    return {line.split("'")[1] for line in result.err.splitlines() if line.startswith("import '")}


def test_ready_skips_state_module_without_private_edges(user):
    user.add_rig("api", bead("api-1"))
    imports(user, "ready")
    assert "allbeads.state" not in imports(user, "ready")


def test_unrelated_sys_path_change_keeps_caches(user, install):
    user.add_rig("api", bead("api-1"))
    module = install("sample")
    assert {"pydantic", "stevedore"} <= imports(user, "ready")
    (module.parent / "__pycache__").mkdir()
    assert imports(user, "ready") & SLOW == set()
    install("sample")
    assert {"pydantic", "stevedore"} <= imports(user, "ready")


@pytest.mark.parametrize("registered", [True, False])
def test_warm_commands_avoid_slow_imports(user, registered):
    create_store = user.add_rig if registered else user.write_store
    create_store("api", bead("api-1"))
    create_store("web", bead("web-1", "external:api:api-1"))
    assert {"pydantic", "stevedore", "importlib.metadata"} <= imports(user, "ready")
    assert {command: imports(user, command) & SLOW for command in HOT_COMMANDS} == {
        command: set() for command in HOT_COMMANDS
    }
