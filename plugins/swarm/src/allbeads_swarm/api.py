"""Public API of `allbeads-swarm`: the only module that other plugins may import."""

lazy from allbeads_swarm.brief.builder import build_brief
lazy from allbeads_swarm.brief.decision_actions import apply_decision_action
lazy from allbeads_swarm.brief.model import Brief, Decision
lazy from allbeads_swarm.operations.budgets import get_budget_report, get_statistics, set_limits
lazy from allbeads_swarm.operations.control import (
    answer_worker,
    halt_selected_workers,
    resume_selected_workers,
    spawn_worker,
)
lazy from allbeads_swarm.operations.status import WorkerSelector, list_workers
lazy from allbeads_swarm.patrol.loop import run_patrol
lazy from allbeads_swarm.patrol.options import PatrolOptions
lazy from allbeads_swarm.patrol.reporter import PatrolEvent
lazy from allbeads_swarm.patrol.rounds import simulate_patrol
lazy from allbeads_swarm.records import (
    BudgetReport,
    ControlResult,
    Cost,
    DryRunResult,
    PatrolResult,
    SwarmStatistics,
    WorkerStatus,
)

__all__ = [
    "Brief",
    "BudgetReport",
    "ControlResult",
    "Cost",
    "Decision",
    "DryRunResult",
    "PatrolEvent",
    "PatrolOptions",
    "PatrolResult",
    "SwarmStatistics",
    "WorkerSelector",
    "WorkerStatus",
    "answer_worker",
    "apply_decision_action",
    "build_brief",
    "get_budget_report",
    "get_statistics",
    "halt_selected_workers",
    "list_workers",
    "resume_selected_workers",
    "run_patrol",
    "set_limits",
    "simulate_patrol",
    "spawn_worker",
]
