"""Public API of `allbeads-relay`: the only module that other plugins may import."""

lazy from allbeads_relay.commands.runs import render_run_event
lazy from allbeads_relay.git.base_branch_beads import find_beads_closed_on_base
lazy from allbeads_relay.git.changes import build_review_diff
lazy from allbeads_relay.git.runner import HardenedGit
lazy from allbeads_relay.operations import RunRequest, advance_run, approve_run, clean_up_run, merge_run, revise_run
lazy from allbeads_relay.project.adapter import GuidanceConfig
lazy from allbeads_relay.project.loader import AdapterSelection, RelayProject, load_project, read_project
lazy from allbeads_relay.project.policy import RunPolicy, get_label_values
lazy from allbeads_relay.runs.checkpoint_cache import StoredRun
lazy from allbeads_relay.runs.checkpoints import Checkpoint, list_landed_commits, read_run_state
lazy from allbeads_relay.runs.claims import require_claimable
lazy from allbeads_relay.runs.lease_renewer import RunHaltedError
lazy from allbeads_relay.runs.paths import get_worktree_path
lazy from allbeads_relay.runs.repository import RunRepository
lazy from allbeads_relay.runs.results import RunError, RunEvent, RunResult, describe_run
lazy from allbeads_relay.runs.shared_store import (
    SharedStoreClient,
    SharedStoreUnavailableError,
    get_relay_actor,
    require_no_remote_run,
)
lazy from allbeads_relay.runs.state import (
    PHASE_AWAITING_APPROVAL,
    PHASE_AWAITING_HUMAN,
    PHASE_COMPLETE,
    Finding,
    GateResult,
    Review,
    RunState,
    StatePatch,
    UserRequest,
)
lazy from allbeads_relay.status import resolve_bead_ref

__all__ = [
    "PHASE_AWAITING_APPROVAL",
    "PHASE_AWAITING_HUMAN",
    "PHASE_COMPLETE",
    "AdapterSelection",
    "Checkpoint",
    "Finding",
    "GateResult",
    "GuidanceConfig",
    "HardenedGit",
    "RelayProject",
    "Review",
    "RunError",
    "RunEvent",
    "RunHaltedError",
    "RunPolicy",
    "RunRepository",
    "RunRequest",
    "RunResult",
    "RunState",
    "SharedStoreClient",
    "SharedStoreUnavailableError",
    "StatePatch",
    "StoredRun",
    "UserRequest",
    "advance_run",
    "approve_run",
    "build_review_diff",
    "clean_up_run",
    "describe_run",
    "find_beads_closed_on_base",
    "get_label_values",
    "get_relay_actor",
    "get_worktree_path",
    "list_landed_commits",
    "load_project",
    "merge_run",
    "read_project",
    "read_run_state",
    "render_run_event",
    "require_claimable",
    "require_no_remote_run",
    "resolve_bead_ref",
    "revise_run",
]
