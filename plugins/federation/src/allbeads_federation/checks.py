"""The `ab doctor` checks of the rigs and their graph."""

import shlex
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.model import GATING_EDGES, PARENT_CHILD, Rig
from allbeads.protocols.setup import Check, Finding
from allbeads_federation.graph import Graph, ask, format_age
from allbeads_federation.index.schema import get_key_range
from allbeads_federation.queries.bead_loader import build_unresolved_summary
from allbeads_federation.queries.chains import find_cycles

_MAX_LISTED = 5
_UNRESOLVED_EDGES_SQL = f"""
    SELECT edges.type != '{PARENT_CHILD}' AND coalesce(to_rig, '') != '', source, to_name, to_context, to_rig
    FROM edges CROSS JOIN beads ON key = source
    WHERE source BETWEEN ? AND ? AND target IS NULL AND live AND edges.type IN {GATING_EDGES}"""


def _check_stores(graph: Graph) -> Iterator[Finding]:
    if not graph.selected_rigs:
        yield Finding("warning", "There are no rigs.", "Run `ab init`, or `ab rig add PATH --context NAME`.")
    for rig in sorted(graph.selected_rigs):
        yield from _check_store(graph, rig)
    if graph.fleet.is_registered and not graph.host.confined_to and (path := graph.fleet.unregistered_repository):
        fix = f"Run `ab rig add {shlex.quote(path)} --context NAME`."
        yield Finding("warning", f"{path} has a store, but is not a rig.", fix)


def _check_store(graph: Graph, rig: Rig) -> Iterator[Finding]:
    summary = graph.get_rig_summary(rig)
    if summary["error"]:
        yield Finding("error", f"{rig.full_name} can't be read.", summary["error"])
        return
    layout = summary["layout"] or ""
    bead_count = sum(summary["statuses"].values())
    description = f"{rig.full_name} ({layout}, {bead_count} {'bead' if bead_count == 1 else 'beads'})"
    if stale_mark := graph.stale_rigs.get(rig):
        message = f"{description} may be stale: its export is {format_age(stale_mark['age_seconds'])} old."
        yield Finding("warning", message, stale_mark["reason"])
    else:
        yield Finding("ok", f"{description} is current.")
    if layout.startswith("dolt"):
        fix = f"This file is only an export. Run `bd doctor` in {rig.path}, and export it again."
    else:
        fix = f"Run `ab repair --rig {rig.full_name}`, and correct by hand what it leaves."
    for warning in graph.get_rig_warnings(rig):
        yield Finding("warning", warning, fix)


def _check_prefixes(graph: Graph) -> Iterator[Finding]:
    rig_names: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for rig in sorted(graph.selected_rigs):
        for prefix in graph.get_rig_summary(rig)["prefixes"]:
            if prefix:
                rig_names[rig.context, prefix].append(rig.full_name)
    shared_prefixes = [(prefix, names) for (_, prefix), names in rig_names.items() if len(names) > 1]
    for prefix, names in shared_prefixes:
        listing = _format_listing(names, len(names))
        yield Finding(
            "warning",
            f"The prefix `{prefix}` is used by {listing}, so a bare id may mean more than one bead.",
            "Name their beads as bead://RIG/ID, or give one of the rigs another prefix with `bd rename-prefix`.",
        )
    if not shared_prefixes:
        yield Finding("ok", "No two rigs of a context share an id prefix.")


def _check_edges(graph: Graph) -> Iterator[Finding]:
    findings = [finding for rig in sorted(graph.selected_rigs) for finding in _check_rig_edges(graph, rig)]
    yield from findings or [Finding("ok", "Every edge that could block a live bead has its target.")]


def _check_rig_edges(graph: Graph, rig: Rig) -> Iterator[Finding]:
    rows = graph.db.execute(_UNRESOLVED_EDGES_SQL, get_key_range(graph.get_rig_number(rig))).fetchall()
    for is_blocking, effect in ((True, "which blocks"), (False, "which does not block")):
        edges = [row[1:] for row in rows if row[0] == is_blocking]
        if not edges:
            continue
        examples = [(graph.get_uri(edge[0]), build_unresolved_summary(graph, *edge)) for edge in edges[:_MAX_LISTED]]
        listing = _format_listing([f"{source} -> {target['uri']}" for source, target in examples], len(edges))
        source, target = examples[0]
        if target["state"] == "private":
            fix = "Run `ab doctor` without AB_CONTEXT."
        else:
            fix = f"Register or update the target's rig, or run `ab dep remove {shlex.join([source, target['uri']])}`."
        yield Finding("warning", f"{rig.full_name} has edges whose target was not found, {effect}: {listing}.", fix)


def _check_cycles(host: Host) -> Iterator[Finding]:
    cycles = [[bead["uri"] for bead in cycle] for cycle in find_cycles(host)]
    for cycle in cycles[:_MAX_LISTED]:
        path = [*cycle, cycle[0]]
        fix = f"Remove one of the edges, as with `ab dep remove {shlex.join(path[:2])}`."
        if len(cycle) > _MAX_LISTED:
            path = [*cycle[:_MAX_LISTED], f"{len(cycle) - _MAX_LISTED} more"]
        yield Finding("error", f"These beads wait for each other: {' -> '.join(path)}.", fix)
    if len(cycles) > _MAX_LISTED:
        yield Finding("error", f"There are {len(cycles)} cycles in all.", "`ab dep cycles` lists them.")
    if not cycles:
        yield Finding("ok", "No live beads wait for each other.")


def _format_listing(names: Sequence[str], total_count: int) -> str:
    """Join the first few of `total_count` names, and count the rest."""
    listing = ", ".join(names[:_MAX_LISTED])
    return f"{listing} and {total_count - _MAX_LISTED} more" if total_count > _MAX_LISTED else listing


@hookimpl
def ab_doctor_checks(host: Host) -> list[Check]:
    """Return the checks of stores, id prefixes, unresolved edges and cycles."""

    def run_on_graph(check: Callable[[Graph], Iterator[Finding]]) -> list[Finding]:
        return ask(host, lambda graph: list(check(graph)))

    return [
        Check("stores", partial(run_on_graph, _check_stores)),
        Check("prefixes", partial(run_on_graph, _check_prefixes)),
        Check("edges", partial(run_on_graph, _check_edges)),
        Check("cycles", partial(_check_cycles, host)),
    ]
