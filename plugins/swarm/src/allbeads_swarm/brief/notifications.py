"""Runs the user's notifier program for new decisions."""

import json
import os
from threading import Thread

from allbeads.errors import AbError
from allbeads.files import file_lock
from allbeads.host import Host
from allbeads.identity import config_path, environment
from allbeads.process import run
from allbeads_swarm.database import ensure_swarm_directory
lazy from allbeads_swarm.brief.decision_groups import load_open_decisions
lazy from allbeads_swarm.brief.model import Decision
lazy from allbeads_swarm.brief.snapshot import SwarmSnapshot
lazy from allbeads_swarm.brief.state_files import read_notified_decisions, write_notified_decisions

_LOCK_TIMEOUT = 10


def notify_new_decisions(host: Host) -> list[Thread]:
    """Start the notifier of each context that has new decisions. A patrol calls this after every round.

    Each notifier runs in one of the returned threads, so that a slow one delays no worker.
    """
    threads = []
    for name, context in host.contexts.items():
        argv = context.settings["brief"]["notify"]
        if argv is None:
            argv = host.settings.values["brief"]["notify"]
        if not argv:
            continue
        try:
            decisions = _claim_new_decisions(host.for_context(name), name)
        except (AbError, OSError) as error:
            host.screen.warn(f"The notifier of {name} was not run. {error}")
            continue
        if decisions:
            thread = Thread(target=_run_notifier, args=(host, name, argv, decisions))
            thread.start()
            threads.append(thread)
    return threads


def _claim_new_decisions(context_host: Host, context: str) -> list[Decision]:
    """Return the new decisions and record them as notified, under a lock, so that two patrols never send the same."""
    with file_lock(ensure_swarm_directory(context_host, "brief"), _LOCK_TIMEOUT):
        snapshot = SwarmSnapshot(context_host, context, detect_merges=False)
        decisions, _ = load_open_decisions(snapshot, include_mail=True)
        notified = read_notified_decisions(context_host, context)
        # A decision that is missing may still be open: its source failed to load, or a reader holds its run's lock.
        updated = {
            key: uris
            for key, uris in notified.items()
            if not snapshot.is_complete or snapshot.active_run_uris.intersection(uris)
        }
        updated |= {decision["key"]: [bead["uri"] for bead in decision["beads"]] for decision in decisions}
        if updated != notified:
            write_notified_decisions(context_host, context, updated)
    return [decision for decision in decisions if decision["key"] not in notified]


def _run_notifier(host: Host, context: str, argv: list[str], decisions: list[Decision]) -> None:
    summary = f"{context}: {decisions[0]['kind']}: {decisions[0]['title']}"
    if len(decisions) > 1:
        summary += f" (and {len(decisions) - 1} more)"
    message = json.dumps({"context": context, "text": summary, "decisions": decisions}) + "\n"
    program, *arguments = argv
    try:
        result = run(
            [config_path(host, program) if "/" in program else program, *arguments],
            env=environment(host, context) | {"AB_CONTEXT": context},
            cwd=host.paths.home,
            timeout=host.settings.values["brief"]["notify_timeout"],
            stdin=message.encode(),
        )
        if result.code == 0:
            return
        failure = f"{os.path.basename(program)} exited with {result.code}."  # Its output may contain a token.
    except (AbError, OSError, ValueError) as error:
        failure = str(error)
    host.screen.warn(f"The notifier of {context} failed: {failure} `ab brief` has the decisions.")
