"""Each conformance suite rejects a defective plugin, in the test that covers the defect."""

import importlib
import inspect
import pkgutil
from contextlib import nullcontext
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import pytest
from pydantic import BaseModel

from allbeads.protocols.agents import Outcome, Overseer, Route, RoutingPolicy
from allbeads.protocols.gates import Delivery, Verdict
from allbeads.protocols.mail import MailCarrier
from allbeads.protocols.settings import Section
from allbeads.protocols.setup import Check, Finding, FollowUp, Question, WizardStep
from allbeads.protocols.sheriff import Phase
from allbeads.protocols.sources import Item
from allbeads.protocols.status import EvidenceSource, RunEvidence
from allbeads.protocols.storage import Snapshot
from allbeads.protocols.tools import AgentTool
from allbeads.protocols.views import Tab, Theme, View
from allbeads.testing import conformance, submission

MODULES = [
    importlib.import_module(f"{conformance.__name__}.{module_info.name}")
    for module_info in pkgutil.iter_modules(conformance.__path__)
]
SUITES = {name: suite for module in MODULES for name, suite in vars(module).items() if name.endswith("Conformance")}


def build_async_stub(result):
    async def function(*_):
        return result() if callable(result) else result

    return function


def build_defective_plugins(user, workplace):
    """Return, for each suite, the name prefix of the test that must fail and the fixtures to pass to it."""
    numbers = count()

    def create_file():
        Path(user.home, f"made-{next(numbers)}").touch()

    async def untyped(call, words):
        """Described."""

    empty_entries = SimpleNamespace(get=lambda key: None, scan=lambda *_, **__: iter(()))
    tracker_without_search = SimpleNamespace(
        create=build_async_stub(Item("1", "x:1", "", {}, True)), find=build_async_stub(None)
    )
    pane = SimpleNamespace(compose=print, load=print, show=print, set_badge=print)
    leaky_sandbox = SimpleNamespace(check=print, isolates=True, wrap=lambda launch, walls: launch)
    permissive_writer = SimpleNamespace(create=lambda *_: {"id": "a-1"}, update=lambda *_: {})
    return {
        "Command": ("json_output", {"words": ["no-such-command"]}),
        "Tool": ("parameters_have", {"tool": AgentTool("untyped", untyped)}),
        "Section": ("unknown_key", {"section": Section("lax", type("Lax", (BaseModel,), {}))}),
        "WizardStep": ("question_keys", {"step": WizardStep("mail", "Mail", [Question("uri", "Where?")])}),
        "Check": ("problem_findings", {"check": Check("mute", lambda: [Finding("error", "It is broken.")])}),
        "FollowUp": ("follow_up_is", {"follow_up": FollowUp("again", create_file)}),
        "Phase": ("dry_run", {"phase": Phase("eager", 50, build_async_stub(create_file))}),
        "Gate": (
            "faulty_change",
            {"gate": SimpleNamespace(check=build_async_stub(Verdict("passed"))), "faulty": submission(workplace, {})},
        ),
        "Delivery": (
            "redelivery",
            {"delivery": Delivery("", build_async_stub(lambda: f"pull/{next(numbers)}")), "handoff": None},
        ),
        "Provider": (
            "turn_is_cancellable",
            {"endless": SimpleNamespace(work=build_async_stub(Outcome(None, "crash")))},
        ),
        "Overseer": (
            "events_and",
            {"overseer": Overseer("", 1, lambda *_: build_async_stub(Outcome({}))), "failure": "quota"},
        ),
        "RoutingPolicy": (
            "route_names_only",
            {"policy": RoutingPolicy("", 1, lambda _: SimpleNamespace(select_providers=lambda _: Route(["alpha"])))},
        ),
        "Nudger": ("healthy_agent", {"nudger": SimpleNamespace(advise=lambda observation: "Hurry up.")}),
        "Sandbox": ("isolation", {"sandbox": leaky_sandbox}),
        "View": ("title_is", {"view": View("raw", [".html"], lambda picture: picture.nodes[1].title)}),
        "Tab": ("make_returns", {"tab": Tab("Shared", 60, lambda: pane)}),
        "StatusSource": ("reports_nothing", {"source": EvidenceSource("any", lambda bead: RunEvidence([], []))}),
        "Theme": ("theme_has", {"theme": Theme("grey", True, {"accent": "#888888"})}),
        "Source": (
            "item_found",
            {
                "source": SimpleNamespace(
                    rig="api", fields=["title"], connect=lambda: nullcontext(tracker_without_search)
                )
            },
        ),
        "Store": (
            "claim_is",
            {
                "store": SimpleNamespace(
                    writing=lambda _: nullcontext(permissive_writer), read=lambda: Snapshot(b"", [])
                )
            },
        ),
        "MailStore": (
            "text_round_trips",
            {"open_store": lambda _: SimpleNamespace(read=lambda work: work(empty_entries), write=id)},
        ),
        "MailCarrier": (
            "taken_entries",
            {"carrier": MailCarrier("", lambda join: join.take("")), "entries": {"a/1": 1}},
        ),
    }


@pytest.mark.parametrize("name", SUITES)
def test_suite_rejects_defective_plugin(request, user, workplace, name):
    test_prefix, overrides = build_defective_plugins(user, workplace)[name.removesuffix("Conformance")]
    suite = SUITES[name]()
    [test] = [getattr(suite, attribute) for attribute in dir(suite) if attribute.startswith(f"test_{test_prefix}")]
    fixtures = {
        parameter: overrides[parameter] if parameter in overrides else request.getfixturevalue(parameter)
        for parameter in inspect.signature(test).parameters
    }
    with pytest.raises((AssertionError, pytest.fail.Exception)):
        test(**fixtures)
