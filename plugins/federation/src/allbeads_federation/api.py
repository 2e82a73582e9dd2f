"""Public API of `allbeads-federation`: the only module that other plugins may import."""

lazy from allbeads_federation.commands.flags import add_ref_argument, add_scope_arguments, get_scope
lazy from allbeads_federation.commands.styles import (
    METADATA_FIELD_LABELS,
    TEXT_FIELD_LABELS,
    format_context_tag,
    format_priority_tag,
    format_relative_ref,
    format_state_tag,
    format_tree_lines,
    group_edges_by_heading,
    render_changed_beads,
)
lazy from allbeads_federation.edits.beads import claim_next_bead, close_bead, update_bead
lazy from allbeads_federation.edits.creation import create_bead
lazy from allbeads_federation.edits.edges import add_edge, remove_edge
lazy from allbeads_federation.edits.fields import MAX_TEXT_BYTES, validate_bead_fields
lazy from allbeads_federation.edits.initialization import initialize_rig, initialize_store
lazy from allbeads_federation.edits.notes import add_comment, save_memory
lazy from allbeads_federation.edits.routing import (
    Caller,
    locate_bead,
    lock_across_stores,
    open_writer,
    select_target_rig,
)
lazy from allbeads_federation.graph import NO_RIGS_MESSAGE, Graph, ask, format_age
lazy from allbeads_federation.queries.algorithms import find_strong_components
lazy from allbeads_federation.queries.board import (
    BEAD_INDEX_MASK,
    LANE_BACKLOG,
    LANE_BLOCKED,
    LANE_DONE,
    LANE_IN_PROGRESS,
    get_board_outline,
    get_first_bead_key,
    get_outline_signature,
    read_snapshot_bead,
)
lazy from allbeads_federation.queries.chains import get_dependency_tree, trace_blockers
lazy from allbeads_federation.queries.detail import get_bead
lazy from allbeads_federation.queries.epics import (
    BeadAvailability,
    EpicLeaf,
    count_other_claimable_beads,
    get_bead_availability,
    list_active_epic_leaves,
)
lazy from allbeads_federation.queries.filters import Filter, select_bead_keys
lazy from allbeads_federation.queries.impact import count_blocked_dependents, count_blocked_dependents_by_rig
lazy from allbeads_federation.queries.lists import list_beads, ready
lazy from allbeads_federation.queries.memories import list_memories
lazy from allbeads_federation.queries.overview import get_bead_statistics, list_rigs, serialize_rig
lazy from allbeads_federation.queries.records import (
    OTHER_CONTEXT_PLACEHOLDER,
    build_unresolved_summary,
    get_blocker_refs,
    load_bead_records,
    load_bead_summaries,
)
lazy from allbeads_federation.queries.search import load_search_headings, search_bead_keys, search_beads
lazy from allbeads_federation.queries.topology import (
    GraphEdge,
    get_blocked_keys,
    get_subtree_keys,
    list_outgoing_edges,
    list_parent_child_pairs,
    partition_keys_by_status,
    select_highest_priority_keys,
    sort_keys_by_priority,
)
lazy from allbeads_federation.queries.work_status import (
    find_contexts_with_active_epics,
    find_unapproved_beads,
    get_key_and_liveness,
)
lazy from allbeads_federation.registry.discovery import (
    IMPLICIT_CONTEXT,
    find_enclosing_repository,
    has_beads_directory,
    list_subdirectories,
)
lazy from allbeads_federation.registry.fleet import Fleet, get_clones_directory
lazy from allbeads_federation.registry.names import (
    derive_rig_name,
    get_default_rig_name,
    get_remote_name,
    get_remote_url,
    is_remote_address,
    sanitize_name,
)
lazy from allbeads_federation.registry.registration import (
    RigRegistrar,
    add_context,
    add_rig,
    resolve_context_name,
    resolve_repository_root,
    validate_name,
)
lazy from allbeads_federation.stores import open_store
lazy from allbeads_federation.watchers import (
    MIN_POLL_INTERVAL,
    FileSetSignature,
    StoreWatcher,
    ThrottledPoller,
    capture_fleet_signature,
)

__all__ = [
    "BEAD_INDEX_MASK",
    "IMPLICIT_CONTEXT",
    "LANE_BACKLOG",
    "LANE_BLOCKED",
    "LANE_DONE",
    "LANE_IN_PROGRESS",
    "MAX_TEXT_BYTES",
    "METADATA_FIELD_LABELS",
    "MIN_POLL_INTERVAL",
    "NO_RIGS_MESSAGE",
    "OTHER_CONTEXT_PLACEHOLDER",
    "TEXT_FIELD_LABELS",
    "BeadAvailability",
    "Caller",
    "EpicLeaf",
    "FileSetSignature",
    "Filter",
    "Fleet",
    "Graph",
    "GraphEdge",
    "RigRegistrar",
    "StoreWatcher",
    "ThrottledPoller",
    "add_comment",
    "add_context",
    "add_edge",
    "add_ref_argument",
    "add_rig",
    "add_scope_arguments",
    "ask",
    "build_unresolved_summary",
    "capture_fleet_signature",
    "claim_next_bead",
    "close_bead",
    "count_blocked_dependents",
    "count_blocked_dependents_by_rig",
    "count_other_claimable_beads",
    "create_bead",
    "derive_rig_name",
    "find_contexts_with_active_epics",
    "find_enclosing_repository",
    "find_strong_components",
    "find_unapproved_beads",
    "format_age",
    "format_context_tag",
    "format_priority_tag",
    "format_relative_ref",
    "format_state_tag",
    "format_tree_lines",
    "get_bead",
    "get_bead_availability",
    "get_bead_statistics",
    "get_blocked_keys",
    "get_blocker_refs",
    "get_board_outline",
    "get_clones_directory",
    "get_default_rig_name",
    "get_dependency_tree",
    "get_first_bead_key",
    "get_key_and_liveness",
    "get_outline_signature",
    "get_remote_name",
    "get_remote_url",
    "get_scope",
    "get_subtree_keys",
    "group_edges_by_heading",
    "has_beads_directory",
    "initialize_rig",
    "initialize_store",
    "is_remote_address",
    "list_active_epic_leaves",
    "list_beads",
    "list_memories",
    "list_outgoing_edges",
    "list_parent_child_pairs",
    "list_rigs",
    "list_subdirectories",
    "load_bead_records",
    "load_bead_summaries",
    "load_search_headings",
    "locate_bead",
    "lock_across_stores",
    "open_store",
    "open_writer",
    "partition_keys_by_status",
    "read_snapshot_bead",
    "ready",
    "remove_edge",
    "render_changed_beads",
    "resolve_context_name",
    "resolve_repository_root",
    "sanitize_name",
    "save_memory",
    "search_bead_keys",
    "search_beads",
    "select_bead_keys",
    "select_highest_priority_keys",
    "select_target_rig",
    "serialize_rig",
    "sort_keys_by_priority",
    "trace_blockers",
    "update_bead",
    "validate_bead_fields",
    "validate_name",
]
