"""Collects the open decisions, merges those with one cause, and ranks them by the work that they unblock."""

from collections.abc import Sequence

from allbeads.files import compute_short_hash
from allbeads_federation.api import (
    Graph,
    ask,
    count_blocked_dependents_by_rig,
    find_contexts_with_active_epics,
    get_key_and_liveness,
)
from allbeads_swarm.brief.budget_decisions import iter_budget_decisions
from allbeads_swarm.brief.model import Decision, DecisionImpact, DecisionItem, format_steps_command
from allbeads_swarm.brief.plan_decisions import iter_plan_decisions
from allbeads_swarm.brief.request_decisions import iter_mail_decisions, iter_scope_decisions
from allbeads_swarm.brief.run_decisions import iter_run_decisions
from allbeads_swarm.brief.snapshot import SwarmSnapshot

_MAIL_KINDS = ("request", "lock-steal")

type _GroupKey = tuple[str, str, str]


def load_open_decisions(snapshot: SwarmSnapshot, *, include_mail: bool) -> tuple[list[Decision], set[str]]:
    """Return the ranked decisions and, to save a second query, the contexts that have an epic in progress."""
    items = [*iter_run_decisions(snapshot), *iter_budget_decisions(snapshot)]
    if include_mail:
        items += iter_mail_decisions(snapshot)
    items += iter_plan_decisions(snapshot)

    def query_graph(graph: Graph) -> tuple[list[Decision], set[str]]:
        all_items = [*items, *iter_scope_decisions(snapshot, graph)]
        return _rank_decisions(snapshot, graph, all_items), find_contexts_with_active_epics(graph)

    return ask(snapshot.host, query_graph, context=snapshot.context)


def merge_decision_items(items: Sequence[DecisionItem], bead_count: int = 0, rig_count: int = 0) -> Decision:
    """Combine items that have one cause into a decision that unblocks `bead_count` beads in `rig_count` rigs."""
    first = items[0]
    actions = {
        name: list(dict.fromkeys(step for item in items for step in item.actions[name])) for name in first.actions
    }
    default_action, *other_actions = actions
    inspect_command = " && ".join(dict.fromkeys(item.inspect_command for item in items))
    other_commands = {"read": inspect_command} if inspect_command else {}
    other_commands |= {name: format_steps_command(actions[name]) for name in other_actions}
    beads_by_uri = {bead["uri"]: bead for item in items for bead in item.beads}
    return Decision(
        key=compute_short_hash(repr(_get_group_key(first))),
        kind=first.kind,
        context=first.context,
        title=first.title,
        beads=list(beads_by_uri.values()),
        evidence=[text for text in first.evidence if text],
        command=format_steps_command(actions[default_action]),
        otherwise=other_commands,
        actions={name: [step.to_record() for step in steps] for name, steps in actions.items()},
        agents=list(dict.fromkeys(agent for item in items for agent in item.agents)),
        runs=[run for item in items for run in item.runs],
        frees=DecisionImpact(beads=bead_count, rigs=rig_count),
    )


def _rank_decisions(snapshot: SwarmSnapshot, graph: Graph, items: Sequence[DecisionItem]) -> list[Decision]:
    groups: dict[_GroupKey, list[DecisionItem]] = {}
    blocker_keys: dict[_GroupKey, set[int]] = {}
    for item in items:
        lookups = [
            get_key_and_liveness(graph, snapshot.rigs[bead["context"], bead["rig"]], bead["id"]) for bead in item.beads
        ]
        is_obsolete = bool(lookups) and not any(is_live for _, is_live in lookups)
        if is_obsolete and item.kind not in _MAIL_KINDS:  # An agent may still wait for the reply to its mail.
            continue
        group_key = _get_group_key(item)
        groups.setdefault(group_key, []).append(item)
        live_keys = [key for key, is_live in lookups if is_live and key is not None]
        blocker_keys.setdefault(group_key, set()).update(item.dependency_keys, live_keys)
    dependent_counts = count_blocked_dependents_by_rig(graph, list(blocker_keys.values()))
    decisions = []
    for (group_key, group), counts_by_rig in zip(groups.items(), dependent_counts, strict=True):
        if group[0].kind == "budget":  # A limit blocks its own beads, not only their dependents.
            counts_by_rig.update(rig for key in blocker_keys[group_key] if (rig := graph.get_rig(key)))
        bead_count = counts_by_rig.total() + max(item.unlisted_bead_count for item in group)
        decisions.append(merge_decision_items(group, bead_count, len(counts_by_rig)))
    return sorted(
        decisions,
        key=lambda decision: (-decision["frees"]["beads"], -decision["frees"]["rigs"], -len(decision["beads"])),
    )


def _get_group_key(item: DecisionItem) -> _GroupKey:
    # One limit may hold the workers of several contexts.
    return item.kind, "" if item.kind == "budget" else item.context, item.cause
