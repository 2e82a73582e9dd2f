"""The `ab doctor` check of the bd version, for the rigs that need bd."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from allbeads.errors import AbError, NotFoundError
from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.model import Rig
from allbeads.protocols.setup import Check, Finding
from allbeads.repository import find_enclosing_checkout
from allbeads_storage.discovery import find_beads_directory
from allbeads_storage.dolt.bd import BdClient
from allbeads_storage.layout import detect_layout

type _Version = tuple[int, ...]
_UNBOUNDED = (1 << 30,)
_UPGRADE_HINT = "Upgrade bd."


class _KnownIssue(NamedTuple):
    """A finding that applies to a range of bd versions, for layouts that start with `layout`."""

    since: _Version
    before: _Version
    finding: Finding
    """Its message continues a sentence that starts with the version."""
    layout: str = "dolt"


_KNOWN_ISSUES = (
    _KnownIssue((0,), (0, 49), Finding("error", "is older than Dolt stores.", _UPGRADE_HINT)),
    _KnownIssue((0, 56), (0, 57), Finding("error", "has no `export`, with which a Dolt store is read.", _UPGRADE_HINT)),
    _KnownIssue(
        (0, 49), (0, 63), Finding("error", "is older than embedded Dolt stores.", _UPGRADE_HINT), "dolt-embedded"
    ),
    _KnownIssue(
        (1, 0, 0),
        (1, 0, 1),
        Finding("warning", "fails at once when another process has the store open.", "Upgrade to 1.0.5 or later."),
        "dolt-embedded",
    ),
    _KnownIssue(
        (1, 0, 4),
        (1, 0, 5),
        Finding(
            "warning", "can undo changes, by importing an old JSONL file on a write.", "Upgrade to 1.0.5 or later."
        ),
    ),
    _KnownIssue(
        (1, 2, 1),
        (1, 2, 2),
        Finding("warning", "was published by accident and retracted.", "Read bd's release notes, and replace it."),
    ),
    _KnownIssue(
        (1, 2, 2),
        _UNBOUNDED,
        Finding("ok", "sends telemetry unless BD_DISABLE_METRICS=1 is set, as it is for the calls that ab makes."),
    ),
    _KnownIssue(
        (1, 3),
        _UNBOUNDED,
        Finding(
            "ok", "migrates a store on first use, after which older versions refuse it. Upgrade all who share one."
        ),
    ),
    _KnownIssue(
        (1, 3, 0),
        (1, 3, 1),
        Finding(
            "warning",
            "can wrongly mark beads as blocked when it migrates a store.",
            "Upgrade to 1.3.3 or later, and run `bd recompute-blocked` in each Dolt rig.",
        ),
    ),
)


def _check_bd(host: Host) -> Iterator[Finding]:
    """Check each context separately, since each can have its own PATH."""
    rigs_by_context = {name: context.rigs for name, context in host.contexts.items()}
    if not rigs_by_context and (checkout := find_enclosing_checkout(host.cwd)):
        rigs_by_context = {"this repository": (Rig("", "", checkout, "found"),)}
    needs_bd = False
    for context, rigs in rigs_by_context.items():
        if stores := list(_find_dolt_stores(host, rigs)):
            needs_bd = True
            client, _ = stores[0]
            yield from _check_version(client, {layout for _, layout in stores}, context)
    if rigs_by_context and not needs_bd:
        yield Finding("ok", "No trusted rig needs bd.")


def _find_dolt_stores(host: Host, rigs: tuple[Rig, ...]) -> Iterator[tuple[BdClient, str]]:
    for rig in rigs:
        with suppress(AbError, OSError):  # the check "stores" reports these
            if (directory := find_beads_directory(rig)) and (layout := detect_layout(directory)).startswith("dolt"):
                bd = BdClient(host, rig, directory)
                bd.require_trust()
                yield bd, layout


def _check_version(bd: BdClient, layouts: set[str], context: str) -> Iterator[Finding]:
    try:
        with bd.open_session() as session:
            output = session.run_command("version").decode(errors="replace")
    except AbError as error:
        fix = "Install bd, or set `storage.bd` to its path." if isinstance(error, NotFoundError) else error.hint
        yield Finding("error", f"The Dolt stores of {context} need bd. {error.message}", fix)
        return
    match = re.search(r"\b(\d{1,6})\.(\d{1,6})\.(\d{1,6})", output)
    if match is None:
        message = f"The bd of {context} gave no version: {output.strip()[:80]!r}."
        yield Finding("warning", message, "Check that `storage.bd` names the Beads program.")
        return
    version = tuple(map(int, match.groups()))
    findings = [
        issue.finding
        for issue in _KNOWN_ISSUES
        if issue.since <= version < issue.before and any(layout.startswith(issue.layout) for layout in layouts)
    ]
    for finding in findings or [Finding("ok", "has no known issues.")]:
        yield finding._replace(message=f"bd {match[0]}, which {context} uses, {finding.message}")


@hookimpl
def ab_doctor_checks(host: Host) -> list[Check]:
    """Return the check "bd"."""
    return [Check("bd", partial(_check_bd, host))]
