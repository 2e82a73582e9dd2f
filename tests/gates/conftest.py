"""Fixtures for the built-in gates."""

import pytest
import trio

from allbeads.protocols.gates import Submission


@pytest.fixture
def run_gate(user):
    def run_named_gate(name, files=None, *, message="Fix it", owned=(), protected=(), no_attribution=True):
        host, files = user.host(), files or {}
        (entry,) = (candidate for candidate in host.plugins.list_entries("allbeads.gates") if candidate.name == name)
        (gate,) = (
            candidate for candidate in host.plugins.call_entry("ab_gates", entry, host=host) if candidate.name == name
        )
        added_lines = {path: list(enumerate(text.split("\n"), 10)) for path, text in files.items() if text}
        return trio.run(
            gate.check, Submission(None, list(files), added_lines, message, owned, protected, no_attribution)
        )

    return run_named_gate
