"""The ACP provider, against the fake agent in agent.py."""

import json
import sys
from pathlib import Path

import pytest
import trio

from allbeads.protocols.agents import Assignment
from allbeads.testing import provided
from allbeads.testing.conformance.agents import ProviderConformance


@pytest.fixture
def provider(user, rig):
    argv = json.dumps([sys.executable, str(Path(__file__).with_name("agent.py"))])
    user.write_config(f'[contexts.work]\nrigs.api.path = "~/api"\n[acp.Bot]\nargv = {argv}\nvendor = "acme"\n')
    return provided(user.host(), "ab_providers", "bot")


@pytest.fixture
def run_turn(provider, workplace):
    def run(prompt, conversation=None):
        events = []
        assignment = Assignment(workplace, "coder", "api-1", prompt, 60, conversation)
        return trio.run(provider.work, assignment, events.append), events

    return run


def test_permission_granted_once_and_file_access_rejected(run_turn):
    assert run_turn("ask")[0].report == {"status": "success", "summary": "allow_once -32601"}


def test_resumed_turn_excludes_earlier_output_and_cost(run_turn):
    first, _ = run_turn("begin")
    second, events = run_turn("go on", first.conversation)
    assert (first.usage.usd, second.usage.usd, second.conversation) == (0.25, 0.5, "s1")
    assert "earlier" not in str(events)


@pytest.mark.parametrize(
    ("prompt", "failure"), [("exit", "crash"), ("log in", "auth"), ("hit the token limit", "no-report")]
)
def test_failed_turn_has_no_report(run_turn, prompt, failure):
    assert run_turn(prompt)[0][:2] == (None, failure)


@pytest.mark.parametrize(
    ("code", "message", "failure"),
    [
        # A model server's errors, as opencode forwards them
        (-32603, "Internal error: Your credit balance is too low to access the Anthropic API.", "quota"),
        (-32603, "Internal error: This request would exceed your account's rate limit.", "rate-limit"),
        (-32603, "Internal error: The key is not valid", "auth"),
        (-32603, "Internal error: invalid x-api-key", "auth"),
        (-32603, "Internal error: Internal server error", "service"),
        (-32603, "Internal error: messages: bad field", "crash"),
        # Errors with an HTTP status
        (429, "Try again later.", "rate-limit"),
        (429, "You have exhausted your daily quota on this model.", "quota"),
        (-32603, "Internal error: API Error: 401", "auth"),
        (-32603, "Internal error: API Error: 400 No tool is named authentication", "crash"),
    ],
)
def test_rpc_error_classified(run_turn, code, message, failure):
    outcome, _ = run_turn(json.dumps({"code": code, "message": message}))
    assert (outcome.failure, outcome.detail) == (failure, f"session/prompt: {message}")


class TestConformance(ProviderConformance):
    @pytest.fixture
    def endless(self, user, rig):
        user.write_config(
            '[contexts.work]\nrigs.api.path = "~/api"\n[acp.mute]\nargv = ["sleep", "600"]\nvendor = "acme"\n'
        )
        return provided(user.host(), "ab_providers", "mute")
