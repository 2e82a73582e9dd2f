"""The bundled plugins pass the conformance suites. The mail backends run theirs in tests/redis."""

import inspect
import json
import shutil
from importlib.metadata import entry_points

import pytest

from allbeads.hooks import GROUPS
from allbeads.protocols.agents import Observation
from allbeads.protocols.gates import Handoff
from allbeads.testing import bead, provided, submission
from allbeads.testing.conformance import agents, carriers, commands, gates, sandboxes, setup, sheriff, sources, views
from allbeads.testing.conformance.agents import event
from allbeads.testing.conformance.routing import RoutingPolicyConformance
from allbeads.testing.conformance.status import StatusSourceConformance
from allbeads.testing.conformance.storage import StoreConformance
from allbeads_postmaster.storage.transactions import build_sequence_key
from tests.agents.model import Say, ScriptedModel
from tests.github.fake_server import FakeGitHub
from tests.github.pull_helpers import hosted
from tests.github.sync_harness import API, GitHubSyncHarness
from tests.jira.conftest import JiraSyncHarness
from tests.jira.fake_server import FakeJira, serve_fake_jira
from tests.providers.harness import SUCCESS_REPORT_JSON, ProviderHarness


def list_entry_names(hook):
    return sorted(point.name for point in entry_points(group=GROUPS[hook]))


def call_entry_point(host, hook, name, **arguments):
    [entry] = [candidate for candidate in host.plugins.list_entries(GROUPS[hook]) if candidate.name == name]
    return host.plugins.call_entry(hook, entry, host=host, **arguments)


def run_suite(suite, **fixtures):
    """Run every test of `suite` with the same fixtures, because creating a home for each would dominate the time."""
    for name in vars(suite):
        if name.startswith("test_"):
            test = getattr(suite(), name)
            test(**{parameter: fixtures[parameter] for parameter in inspect.signature(test).parameters})


def run_suite_for_hook(suite, host, hook, fixture_name, **fixtures):
    items = host.plugins.collect(hook, host=host)
    assert items and not host.plugins.skipped_entries
    for item in items:
        run_suite(suite, host=host, **{fixture_name: item}, **fixtures)


class TestCommands(commands.CommandConformance):
    @pytest.fixture(params=["ready", "plugins show storage"])
    def words(self, request, user, rig):
        user.write_store("api", bead("api-1"))
        return request.param.split()


def test_tools_steps_views_tabs_and_themes_conform(host):
    run_suite_for_hook(commands.ToolConformance, host, "ab_agent_tools", "tool")
    run_suite_for_hook(setup.WizardStepConformance, host, "ab_wizard_steps", "step")
    run_suite_for_hook(views.ViewConformance, host, "ab_views", "view")
    run_suite_for_hook(views.TabConformance, host, "ab_tabs", "tab")
    run_suite_for_hook(views.ThemeConformance, host, "ab_themes", "theme")


def test_status_sources_conform(user):
    user.add_rig("api", bead("api-1"))
    run_suite_for_hook(StatusSourceConformance, user.host(), "ab_status_sources", "source", user=user)


def test_sections_conform_and_have_entry_points(host):
    for section in host.plugins.collect("ab_settings"):
        run_suite(setup.SectionConformance, section=section)
        assert section.name in list_entry_names("ab_settings")


def test_checks_and_phases_conform(user, host):
    user.write_store("api", bead("api-1"), bead("api-2", "api-1"))
    run_suite_for_hook(setup.CheckConformance, host, "ab_doctor_checks", "check", user=user)
    run_suite_for_hook(sheriff.PhaseConformance, host, "ab_sheriff_phases", "phase", user=user)


class TestFollowUps(setup.FollowUpConformance):
    @pytest.fixture(params=[("ab_request_settled", "ask"), ("ab_boss_added", "fetch")])
    def follow_up(self, request, user):
        user.write_store("boss")
        user.json("context", "add", user.home / "boss", "--name", "work")
        return provided(user.host(), *request.param, context="work")


class TestOverseers(agents.OverseerConformance):
    @pytest.fixture(params=list_entry_names("ab_overseers"))
    def overseer(self, request, host):
        return provided(host, "ab_overseers", request.param)


class TestRoutingPolicies(RoutingPolicyConformance):
    @pytest.fixture(params=list_entry_names("ab_routing_policies"))
    def policy(self, request, host):
        return provided(host, "ab_routing_policies", request.param)


class TestSandboxes(sandboxes.SandboxConformance):
    @pytest.fixture(params=list_entry_names("ab_sandboxes"))
    def sandbox(self, request, host):
        if request.param == "bubblewrap" and not shutil.which("bwrap"):
            pytest.skip("Bubblewrap is not installed")
        return provided(host, "ab_sandboxes", request.param)


def test_gates_conform(host, workplace):
    files = {"AGENTS.md": f'token = "ghp_{"a1B2c3" * 6}"\n'}
    message = "Fix it\n\nCo-Authored-By: Claude <bot@example.com>"
    rules = {"owned_paths": ["src"], "protected_paths": ["AGENTS.md"], "no_attribution": True}
    faulty = submission(workplace, files, message=message, **rules)
    run_suite_for_hook(gates.GateConformance, host, "ab_gates", "gate", workplace=workplace, faulty=faulty)


def test_nudgers_conform(host):
    call = "Bash " + json.dumps({"command": "pytest"})
    failure = event("result", "1 failed", given=call, failed=True, failed_before=True, is_new=False)
    stuck = Observation([*[failure] * 6, event("prompt", "Continue? [y/N]")], 300, 300)
    run_suite_for_hook(agents.NudgerConformance, host, "ab_nudgers", "nudger", stuck=stuck)


def test_carriers_conform(host):
    entries = {
        build_sequence_key("spend/log/", 1): {"number": 1, "origin": "here", "charges": []},
        "ask/question/q1": {"id": "q1", "number": 1, "message": 4},
    }
    run_suite_for_hook(carriers.MailCarrierConformance, host, "ab_mail_carriers", "carrier", entries=entries)


class TestStores(StoreConformance):
    @pytest.fixture
    def store(self, user, host, rig):
        user.write_store("api", bead("api-1"))
        return host.plugins.open_store(host, rig)


class TestSources(sources.SourceConformance):
    @pytest.fixture(params=list_entry_names("ab_sources"))
    def source(self, request, user):
        is_jira = request.param == "jira"
        with serve_fake_jira(FakeJira(True, lambda *_, **__: [])) if is_jira else FakeGitHub(API) as fake:
            if is_jira:
                JiraSyncHarness(user, fake)
            else:
                GitHubSyncHarness(user, fake).configure_rigs()
            host = user.host()
            yield call_entry_point(host, "ab_sources", request.param, context=host.context("work"))[0]


def test_pull_request_delivery_conforms(user):
    with hosted(user) as project:
        branch = project.deliver()["branch"]
        host = user.host()
        [rig] = host.context("work").rigs
        evidence = {"summary": "Done", "gates": [], "reviews": []}
        handoff = Handoff(rig, bead("app-1"), branch, "main", project.github.tip(branch), evidence)
        run_suite(
            gates.DeliveryConformance,
            delivery=call_entry_point(host, "ab_deliveries", "github", rig=rig)[0],
            handoff=handoff,
        )


class TestProviders(agents.ProviderConformance):
    """opencode is too slow to complete a turn here, and agy has no scripted model. All kinds run the timeout tests."""

    @pytest.fixture(params=["command", "claude", "codex"])
    def provider(self, request, user, harness):
        with ScriptedModel(Say(SUCCESS_REPORT_JSON)) as model:
            if request.param == "command":
                harness.add_script(f"echo '{SUCCESS_REPORT_JSON}'")
            else:
                harness.add_cli(request.param, model)
            yield harness.select_usable_providers(harness.provider_name)[0][harness.provider_name]

    @pytest.fixture(params=list_entry_names("ab_providers"))
    def endless(self, request, user, harness):
        script = harness.home / "hang"
        script.write_text("#!/bin/sh\nexec sleep 600\n")
        script.chmod(0o755)
        if request.param == "command":
            harness.add_script("sleep 600")
        else:
            harness.add_provider(
                request.param, {"program": str(script), "token_env": "WORK_KEY", "model": "anthropic/any"}
            )
        providers, reasons = harness.select_usable_providers(harness.provider_name)
        assert not reasons
        return providers[harness.provider_name]

    @pytest.fixture
    def harness(self, user):
        return ProviderHarness(user)

    @pytest.fixture
    def workplace(self, harness, request):
        request.getfixturevalue("provider" if "provider" in request.fixturenames else "endless")
        return harness.create_workplace()
