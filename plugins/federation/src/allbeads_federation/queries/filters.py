"""Filters and sort orders for lists of beads."""

from collections.abc import Sequence
from typing import NamedTuple

from allbeads.errors import UsageError, suggest_spelling
from allbeads.model import STATUSES
from allbeads_federation.graph import Graph
from allbeads_federation.index.schema import RIG_SHIFT

DEFAULT_LIMIT = 50

# The rig's name is the last sort key, so that the order never depends on the order in which rigs were indexed.
_TIE_BREAKERS = f"id, (SELECT context || '/' || name FROM rigs WHERE number = key >> {RIG_SHIFT})"
PRIORITY_ORDER = f"priority, created DESC, {_TIE_BREAKERS}"
SORT_ORDERS = frozendict(
    priority=PRIORITY_ORDER,
    oldest=f"created, {_TIE_BREAKERS}",
    newest=f"created DESC, {_TIE_BREAKERS}",
    # As in bd: the beads of the last two days by priority, then the others oldest first.
    hybrid=f"iif(created >= :now - 172800, priority, 5), created, {_TIE_BREAKERS}",
)


class Filter(NamedTuple):
    """Selects the beads that match every field that is set.

    A sequence matches if any of its values does, except `labels`, of which a bead needs all.
    """

    context: str | None = None
    rig: str | None = None
    statuses: Sequence[str] = ()
    priorities: Sequence[int] = ()
    types: Sequence[str] = ()
    labels: Sequence[str] = ()
    any_labels: Sequence[str] = ()
    assignee: str | None = None
    """The empty string selects unassigned beads."""
    parent: str | None = None
    limit: int = DEFAULT_LIMIT
    """0 means no limit."""


def select_bead_keys(
    graph: Graph, bead_filter: Filter, conditions: Sequence[str], order: str, **parameters: object
) -> list[int]:
    """Return the keys of the beads in the selected rigs that match `bead_filter` and all SQL `conditions`.

    `order` is the body of an ORDER BY clause. It and `conditions` may refer to `parameters` and to `:now`.
    """
    graph.require_readable()
    parameters["now"] = graph.now

    def bind_value(value: object) -> str:
        name = f"p{len(parameters)}"
        parameters[name] = value
        return f":{name}"

    def build_label_condition(label: str) -> str:
        return f"instr(char(10) || labels || char(10), char(10) || {bind_value(label.lower())} || char(10))"

    where = [graph.build_selection_condition(), *conditions, *map(build_label_condition, bead_filter.labels)]
    for column, values in (
        ("status", [_validate_status(graph, status) for status in bead_filter.statuses]),
        ("priority", bead_filter.priorities),
        ("type", [issue_type.lower() for issue_type in bead_filter.types]),
    ):
        if values:
            where.append(f"beads.{column} IN ({', '.join(map(bind_value, values))})")
    if bead_filter.any_labels:
        where.append(f"({' OR '.join(map(build_label_condition, bead_filter.any_labels))})")
    if bead_filter.assignee is not None:
        where.append(f"assignee = {bind_value(bead_filter.assignee)} COLLATE NOCASE")
    if bead_filter.parent is not None:
        parent = bind_value(graph.resolve_ref(bead_filter.parent, graph.context_rigs))
        where.append(f"key IN (SELECT source FROM edges WHERE target = {parent} AND type = 'parent-child')")
    limit = bind_value(bead_filter.limit or -1)
    sql = f"SELECT key FROM beads WHERE {' AND '.join(where)} ORDER BY {order} LIMIT {limit}"
    return graph.db.fetch_column(sql, parameters)


def _validate_status(graph: Graph, text: str) -> str:
    """Return the status that `text` names. A typo raises UsageError, since it would look like an empty result."""
    status = text.lower()
    if status in STATUSES:
        return status
    valid_statuses = set(STATUSES)
    for rig in graph.selected_rigs:
        valid_statuses.update(graph.get_rig_summary(rig)["statuses"])
    if status not in valid_statuses:
        status = status.replace("-", "_").replace(" ", "_")
    if status not in valid_statuses:
        hint = suggest_spelling(status, valid_statuses) or f"The statuses are: {', '.join(sorted(valid_statuses))}."
        raise UsageError(f"No bead has the status `{text}`.", hint)
    return status
