"""Every Python name that the release documents is importable from the same module, with compatible parameters."""

import contextlib
import inspect
import io
import json
import pkgutil
import re
import typing
from annotationlib import Format

import pytest

from allbeads.host import Host
from allbeads.process import run
from allbeads.protocols.sheriff import Phase
from allbeads.testing import bead
from tests.released.interfaces import SNAPSHOT_DIRECTORY, load_snapshot
from tests.released.python_api import describe_object, resolve_name

DOCUMENTED_NAMES = re.findall(r"(?m)^allbeads.*", (SNAPSHOT_DIRECTORY / "documented_names.txt").read_text())
PROTOCOL_NAMES = load_snapshot("protocols")

# The fixtures that a plugin's subclass of each suite defines.
CONFORMANCE_FIXTURES = {
    "agents:ProviderConformance": {"provider", "endless"},
    "agents:OverseerConformance": {"overseer"},
    "agents:NudgerConformance": {"nudger", "stuck"},
    "carriers:MailCarrierConformance": {"carrier", "entries"},
    "commands:CommandConformance": {"words"},
    "commands:ToolConformance": {"tool"},
    "gates:GateConformance": {"gate", "faulty"},
    "gates:DeliveryConformance": {"delivery", "handoff"},
    "mail:MailStoreConformance": {"open_store"},
    "sandboxes:SandboxConformance": {"sandbox"},
    "setup:SectionConformance": {"section"},
    "setup:WizardStepConformance": {"step"},
    "setup:CheckConformance": {"check"},
    "setup:FollowUpConformance": {"follow_up"},
    "sheriff:PhaseConformance": {"phase"},
    "sources:SourceConformance": {"source"},
    "storage:StoreConformance": {"store"},
    "views:ViewConformance": {"view"},
    "views:TabConformance": {"tab"},
    "views:ThemeConformance": {"theme"},
}
SHARED_FIXTURES = {"self", "user", "rig", "host", "workplace", "tmp_path", "monkeypatch"}


@pytest.mark.parametrize("line", DOCUMENTED_NAMES)
def test_documented_name_accepts_released_call(line):
    name, is_call, argument_text = line.removesuffix(")").partition("(")
    target = resolve_name(name)
    if not is_call:
        return
    arguments = ["_"] if "." in name.partition(":")[2] else []  # self
    arguments += re.findall(r"[\w=]+", argument_text)
    keywords = {argument[:-1]: None for argument in arguments if argument.endswith("=")}
    positional = [argument for argument in arguments if not argument.endswith("=")]
    bound = inspect.signature(target, annotation_format=Format.STRING).bind(*positional, **keywords)
    for argument in set(positional) - {"_"}:
        assert bound.arguments.get(argument) == argument


@pytest.mark.parametrize("name", PROTOCOL_NAMES)
def test_protocol_name_keeps_parameters(name):
    target, expected = resolve_name(name), PROTOCOL_NAMES[name]
    if not expected:
        return
    actual = describe_object(target)
    if not (inspect.isclass(target) or inspect.isfunction(target)):  # the values of a Literal
        assert set(expected) <= set(actual)
        return
    positional = [parameter.rstrip("=") for parameter in expected if not parameter.startswith("*")]
    assert [parameter.rstrip("=") for parameter in actual[: len(positional)]] == positional
    assert {parameter.rstrip("=") for parameter in expected} <= {parameter.rstrip("=") for parameter in actual}
    assert {parameter for parameter in actual if not parameter.endswith("=")} <= set(expected)


@pytest.mark.parametrize(("name", "expected"), CONFORMANCE_FIXTURES.items())
def test_conformance_suite_requests_released_fixtures(name, expected):
    suite = pkgutil.resolve_name(f"allbeads.testing.conformance.{name}")
    requested = set()
    for method_name, method in inspect.getmembers(suite, inspect.isfunction):
        if method_name.startswith("test"):
            marks = [mark for mark in getattr(method, "pytestmark", []) if mark.name == "parametrize"]
            parametrized = {name for mark in marks for name in re.findall(r"\w+", str(mark.args[0]))}
            requested |= inspect.signature(method, annotation_format=Format.STRING).parameters.keys() - parametrized
    assert requested - SHARED_FIXTURES - set(dir(suite)) == expected


# Plugins reach the following members through values, without naming their classes.


def test_user_and_result_members(user):
    store_path = user.write_store("api", bead("api-1"), bead("api-2", "api-1"))
    user.write_config('[contexts.work]\nrigs.api.path = "~/api"\n')
    user.add_rig("web", bead("web-1", priority=3))
    result = user.run("ready", "--json")
    assert (result.code, result.err) == (0, "")
    assert [row["id"] for row in result.json] == ["api-1", "web-1"]
    assert result.json == user.json("ready")
    assert "api-1" in result.out
    assert store_path.is_relative_to(user.home)
    assert user.env["HOME"] == str(user.home)


def test_host_members(user):
    user.add_rig("api", bead("api-1"))
    host = user.host()
    [rig] = host.context("work").rigs
    assert isinstance(host, Host)
    assert list(host.contexts) == ["work"]
    assert host.env.get("PATH") == user.env["PATH"]
    assert host.settings.values["relay"]["sandbox"] == "bubblewrap"
    assert host.context("work").settings.get("jira") is None
    assert host.paths.config == f"{user.home}/.config/allbeads/config.toml"
    assert host.paths.state == f"{user.home}/.local/state/allbeads"
    assert host.paths.expand("TODO.md", rig.path) == f"{user.home}/api/TODO.md"
    assert [row.id for row in host.plugins.open_store(host, rig).read().beads] == ["api-1"]


def test_screen_line_accepts_styled_spans():
    output = io.StringIO()
    with contextlib.redirect_stdout(output):
        Host().screen.line(("bead://api/api-1", "cyan"), "  ", "Title")
    assert output.getvalue() == "bead://api/api-1  Title\n"


def test_process_result_members(user):
    result = run(["sh", "-c", "echo patch; echo failure >&2; exit 3"], env=user.env, cwd=str(user.home), timeout=60)
    assert (result.code, result.out, result.complaint) == (3, b"patch\n", "failure")


def test_merge_result_members():
    store = (json.dumps(bead("api-1")) + "\n").encode()
    result = resolve_name("allbeads_storage.merging.stores:merge")(b"", store, store)
    assert (result.data, result.notes) == (store, [])


def test_pane_sieve_has_keeps_bead():
    getter = resolve_name("allbeads_views.dashboard.pane:Pane.sieve").fget
    assert callable(typing.get_type_hints(getter)["return"].keeps_bead)


def test_run_phase_result_has_told(user):
    async def send_notification(cycle):
        cycle.tell("work", "key", "Subject", "Body")

    run_phase = resolve_name("allbeads.testing.conformance.sheriff:run_phase")
    cycle = run_phase(user.host(), Phase("example", 50, send_notification))
    assert list(cycle.told.values()) == [("Subject", "Body")]
