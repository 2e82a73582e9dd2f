"""Public API of `allbeads-sheriff-phases`: the only module that other plugins may import."""

lazy from allbeads_sheriff_phases.flow.digest import RigView, StoreDigest
lazy from allbeads_sheriff_phases.flow.planner import SyncPlanner
lazy from allbeads_sheriff_phases.flow.steps import SyncStep
lazy from allbeads_sheriff_phases.initial_fetch import fetch_team
lazy from allbeads_sheriff_phases.teams import get_teams

__all__ = [
    "RigView",
    "StoreDigest",
    "SyncPlanner",
    "SyncStep",
    "fetch_team",
    "get_teams",
]
