"""The tools for beads. Results are short, since an agent pays for each token; only `show` returns a bead's text."""

from collections.abc import Mapping, Sequence

from allbeads.errors import NotFoundError, UsageError
from allbeads.protocols.writing import Change
from allbeads_federation import api as federation
from allbeads_postmaster.limits import validate_page_size
from allbeads_postmaster.mcp.caller import McpCaller
from allbeads_postmaster.mcp.tool import McpTool, ResultWithWarnings
from allbeads_postmaster.mcp.workspace import Workspace

_SUMMARY_FIELDS = ("id", "rig", "title", "status", "priority", "issue_type", "assignee", "labels")
_CHANGE_FIELDS = (*_SUMMARY_FIELDS, "uri")
_DETAIL_FIELDS = (
    *_CHANGE_FIELDS,
    "state",
    "description",
    "design",
    "acceptance_criteria",
    "notes",
    "parent",
    "blocked_by",
    "close_reason",
    "external_ref",
    "due_at",
    "defer_until",
    "updated_at",
)
_RELATED_FIELDS = ("uri", "title", "state", "dependency_type")
_MAX_LIST_ITEMS = 50


def ready(
    caller: McpCaller, project_key: str = "", rig: str = "", labels: list[str] | None = None, limit: int = 10
) -> ResultWithWarnings:
    """Beads (tasks) that can start now, best first, in all rigs or one."""
    workspace = Workspace(caller, project_key)
    bead_filter = federation.Filter(rig=rig or None, labels=labels or (), limit=validate_page_size(limit))
    beads = federation.ready(workspace.host, bead_filter)
    return workspace.build_result([_select_fields(bead, _SUMMARY_FIELDS) for bead in beads])


def search(caller: McpCaller, query: str, project_key: str = "", rig: str = "", limit: int = 10) -> ResultWithWarnings:
    """Find beads that contain all the words."""
    workspace = Workspace(caller, project_key)
    bead_filter = federation.Filter(rig=rig or None, limit=validate_page_size(limit))
    beads = federation.search_beads(workspace.host, query, bead_filter)
    return workspace.build_result([_select_fields(bead, _SUMMARY_FIELDS) for bead in beads])


def show(caller: McpCaller, id: str, project_key: str = "") -> ResultWithWarnings:
    """A bead in full. An id may be written bead://RIG/ID."""
    workspace = Workspace(caller, project_key)
    bead = federation.get_bead(workspace.host, id)
    newest_comments_first = (bead.get("comments") or [])[::-1]
    return workspace.build_result(
        _select_fields(bead, _DETAIL_FIELDS)
        | _truncate_list("dependencies", bead["dependencies"], _RELATED_FIELDS)
        | _truncate_list("dependents", bead["dependents"], _RELATED_FIELDS)
        | _truncate_list("comments", newest_comments_first, ("author", "created_at", "text"))
    )


def why(caller: McpCaller, id: str, project_key: str = "") -> ResultWithWarnings:
    """What a bead waits for, and which of those can start."""
    workspace = Workspace(caller, project_key)
    trace = federation.trace_blockers(workspace.host, id)
    return workspace.build_result(
        _select_fields(trace, (*_SUMMARY_FIELDS, "state"))
        | _truncate_list("chain", trace["chain"], (*_RELATED_FIELDS, "from", "assignee"))
        | _truncate_list("can_start", trace["can_start"], ("uri", "title", "priority"))
    )


def create(
    caller: McpCaller,
    title: str,
    project_key: str = "",
    agent_name: str = "",
    rig: str = "",
    description: str = "",
    issue_type: str = "task",
    priority: int = 2,
    labels: list[str] | None = None,
    parent: str = "",
    deps: list[str] | None = None,
) -> ResultWithWarnings:
    """Add a bead. priority: 0 (highest) to 4. deps: ids that it waits for, or discovered-from:ID."""
    workspace = Workspace(caller, project_key)
    default_rig = workspace.home_rig.full_name if workspace.home_rig and not parent else None
    bead = federation.create_bead(
        workspace.host,
        {"title": title, "description": description, "issue_type": issue_type, "priority": priority},
        labels=labels or (),
        parent=parent or None,
        deps=deps or (),
        caller=workspace.build_author(agent_name, rig or default_rig),
    )
    return workspace.build_result(_select_fields(bead, _CHANGE_FIELDS))


def claim(caller: McpCaller, id: str = "", project_key: str = "", agent_name: str = "") -> ResultWithWarnings:
    """Take a bead and start it; fails if another has it. With no id, take your project's best ready one."""
    workspace = Workspace(caller, project_key)
    if (agent := workspace.authorize_agent(agent_name)) is None:
        raise UsageError("A claim needs a claimant.", "Give agent_name.")
    if id:
        bead = federation.update_bead(workspace.host, id, Change(claim="repeatable"), workspace.build_author(agent))
        return workspace.build_result(_select_fields(bead, _CHANGE_FIELDS))
    next_bead = federation.claim_next_bead(workspace.host, federation.Filter(rig=agent.partition("@")[2]), actor=agent)
    if next_bead is None:
        raise NotFoundError("No bead of your project is free to claim.", "`ready` lists those of every rig.")
    return workspace.build_result(_select_fields(next_bead, _CHANGE_FIELDS))


def update(
    caller: McpCaller,
    id: str,
    project_key: str = "",
    agent_name: str = "",
    status: str | None = None,
    title: str | None = None,
    description: str | None = None,
    priority: int | None = None,
    assignee: str | None = None,
    append_notes: str = "",
    add_labels: list[str] | None = None,
    remove_labels: list[str] | None = None,
) -> ResultWithWarnings:
    """Change a bead. status: open, in_progress, blocked, deferred."""
    workspace = Workspace(caller, project_key)
    values = {"status": status, "title": title, "description": description, "priority": priority, "assignee": assignee}
    fields = {name: value for name, value in values.items() if value is not None}
    change = Change(fields, add_labels or (), remove_labels or (), append_notes)
    if change == Change():
        raise UsageError("There is nothing to change.", "Give a field, such as status.")
    bead = federation.update_bead(workspace.host, id, change, workspace.build_author(agent_name))
    return workspace.build_result(_select_fields(bead, _CHANGE_FIELDS))


def close(
    caller: McpCaller, id: str, project_key: str = "", agent_name: str = "", reason: str = "", force: bool = False
) -> ResultWithWarnings:
    """Close a finished bead; force, even if it is blocked."""
    workspace = Workspace(caller, project_key)
    bead = federation.close_bead(workspace.host, id, reason, force=force, caller=workspace.build_author(agent_name))
    return workspace.build_result(_select_fields(bead, _CHANGE_FIELDS))


def dep(
    caller: McpCaller,
    id: str,
    depends_on: str,
    project_key: str = "",
    agent_name: str = "",
    type: str = "blocks",
    remove: bool = False,
) -> ResultWithWarnings:
    """Make a bead wait for another, in any rig, or remove that edge."""
    workspace = Workspace(caller, project_key)
    author = workspace.build_author(agent_name)
    if remove:
        edge = federation.remove_edge(workspace.host, id, depends_on, author)
    else:
        edge = federation.add_edge(workspace.host, id, depends_on, type, author)
    return workspace.build_result(_select_fields(edge, ("status", "from", "to", "type")))


def _select_fields(record: Mapping[str, object], fields: Sequence[str]) -> dict[str, object]:
    """Return those of `fields` that are not empty."""
    return {field: record[field] for field in fields if record.get(field) not in (None, "", [])}


def _truncate_list(name: str, items: Sequence[Mapping[str, object]], fields: Sequence[str]) -> dict[str, object]:
    """Return the first items under `name`, and the number of any others under `NAME_left_out`."""
    result: dict[str, object] = {name: [_select_fields(item, fields) for item in items[:_MAX_LIST_ITEMS]]}
    if len(items) > _MAX_LIST_ITEMS:
        result[f"{name}_left_out"] = len(items) - _MAX_LIST_ITEMS
    return result


TOOLS = (
    McpTool(ready, read_only=True),
    McpTool(show, read_only=True),
    McpTool(search, read_only=True),
    McpTool(why, read_only=True),
    McpTool(create),
    McpTool(claim),
    McpTool(update),
    McpTool(close),
    McpTool(dep),
)
