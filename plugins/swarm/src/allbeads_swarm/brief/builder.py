"""Builds the brief from the open decisions and the recent activity."""

from allbeads.host import Host
from allbeads_postmaster.api import CallerSession
from allbeads_swarm.brief.activity import group_failures, list_idle_reasons, list_landed_beads
from allbeads_swarm.brief.decision_groups import load_open_decisions
from allbeads_swarm.brief.model import Brief
from allbeads_swarm.brief.snapshot import SwarmSnapshot
from allbeads_swarm.brief.state_files import read_last_viewed, write_last_viewed
from allbeads_swarm.costs.totals import get_context_costs


def build_brief(host: Host, *, context: str | None = None, since: float | None = None, peek: bool = False) -> Brief:
    """Return the open decisions, and the activity since the Unix time `since` or else the user's last brief.

    The first brief covers all recorded activity. A brief becomes the user's last one only if the caller is the user
    and passes neither `since` nor `peek`.
    """
    session = CallerSession(host)
    host = session.host
    is_user = session.can_act_as_human
    snapshot = SwarmSnapshot(host, context, detect_merges=True)
    decisions, active_contexts = load_open_decisions(snapshot, include_mail=is_user)
    start_times = {name: read_last_viewed(host, name) if since is None else since for name in snapshot.contexts}
    brief = Brief(
        decisions=decisions,
        since={name: start_time or None for name, start_time in start_times.items()},
        landed=list_landed_beads(snapshot, start_times),
        cost=get_context_costs(host, start_times),
        failed=group_failures(snapshot, start_times),
        not_running=[
            reason
            for name, start_time in start_times.items()
            for reason in list_idle_reasons(snapshot, name, start_time, has_active_epic=name in active_contexts)
        ],
        with_mail=is_user,
        more_soon=snapshot.has_pending_decision,
        read_at=snapshot.read_at,
    )
    if is_user and not peek and since is None:
        for name in snapshot.contexts:
            write_last_viewed(host, name, snapshot.read_at)
    return brief
