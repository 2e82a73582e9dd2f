"""The teams that a cycle works on, and the registration of their managed clones in the config."""

import os

from allbeads.config.editor import ConfigDocument, edit_config, ensure_table
from allbeads.errors import AbError
from allbeads.files import private_folder
from allbeads.model import Context
from allbeads.protocols.sheriff import Cycle
from allbeads_boss.api import (
    BossTeam,
    SyncTarget,
    TeamRig,
    get_checkout_url,
    has_boss_layout,
    is_managed_clone,
    read_team,
    resolve_boss_rig,
)
from allbeads_sheriff_phases.cycle_state import get_shared_state, report_error


def resolve_bosses(cycle: Cycle) -> list[TeamRig]:
    """Return each context's Boss, except checkouts that have no Boss layout."""
    bosses = []
    for context in cycle.host.contexts.values():
        if not context.settings["boss"]:
            continue
        try:
            boss = resolve_boss_rig(cycle.host, context)
        except (AbError, OSError) as error:
            report_error(cycle, context.name, "", error)
            continue
        # A managed clone's layout is unknown until it has been fetched.
        if is_managed_clone(cycle.host, boss.rig) or has_boss_layout(boss.rig):
            bosses.append(boss)
    return bosses


def load_teams(cycle: Cycle, bosses: list[TeamRig]) -> dict[str, BossTeam]:
    """Read each Boss's team into the shared state, report its problems, and register its managed clones.

    No remote is contacted. A team whose Boss cannot be read is reported and omitted.
    """
    teams = {}
    for boss in bosses:
        context_name = boss.rig.context
        try:
            context = cycle.host.context(context_name)
            team = read_team(cycle.host, context) if has_boss_layout(boss.rig) else BossTeam(boss, [], "", [])
            teams[context_name] = team
            for problem in team.problems:
                cycle.failed(context_name, *problem)
            _register_clones(cycle, context, team)
        except (AbError, OSError) as error:
            report_error(cycle, context_name, "", error)
    state = get_shared_state(cycle)
    state.teams = teams
    state.teams_cycle = cycle
    return teams


def get_teams(cycle: Cycle) -> dict[str, BossTeam]:
    """Return this cycle's teams by context. If the `poll` phase did not run, load them from the files last fetched."""
    state = get_shared_state(cycle)
    return state.teams if state.teams_cycle is cycle else load_teams(cycle, resolve_bosses(cycle))


def list_opted_in_checkouts(cycle: Cycle) -> list[SyncTarget]:
    """Return the checkouts that `sheriff.publish` selects, and report each name there that is no rig's."""
    targets = []
    for context in cycle.host.contexts.values():
        names = {name.lower() for name in context.settings["sheriff"]["publish"]}
        team = get_shared_state(cycle).teams.get(context.name)
        for rig in context.rigs:
            is_selected = "*" in names or rig.name.lower() in names
            if is_selected and not is_managed_clone(cycle.host, rig) and (url := get_checkout_url(rig)):
                targets.append(SyncTarget(rig, url, team.get_rig_branch(rig) if team else "", is_managed=False))
        for name in sorted(names - {"*", *(rig.name.lower() for rig in context.rigs)}):
            cycle.failed(context.name, name, "`sheriff.publish` names it, but it is no rig.", "Correct the config.")
    return targets


def _register_clones(cycle: Cycle, context: Context, team: BossTeam) -> None:
    """Add the team's managed clones to the config as untrusted rigs, and remove former ones. No file is deleted."""
    host = cycle.host
    clones = [member.rig for member in (team.boss, *team.members) if is_managed_clone(host, member.rig)]
    added_rigs = [rig for rig in clones if rig not in context.rigs]
    removed_names = []
    if has_boss_layout(team.boss.rig):  # without a manifest, the membership is unknown
        retained_names = {rig.name for rig in clones}
        retained_names |= {problem.rig_name for problem in team.problems}
        retained_names |= {clone.rig.name for clone in team.removed_clones}
        removed_names = [
            rig.name for rig in context.rigs if is_managed_clone(host, rig) and rig.name not in retained_names
        ]

    def update_config(document: ConfigDocument) -> None:
        table = ensure_table(document, ["contexts", context.name, "rigs"])
        for name in removed_names:
            table.pop(name, None)
        for rig in added_rigs:
            private_folder(os.path.join(rig.path, ".beads"))
            table[rig.name] = {"path": host.paths.shorten(rig.path), "trusted": False}

    if (added_rigs or removed_names) and not cycle.dry_run:
        edit_config(host, update_config)
    for rig in added_rigs:
        cycle.changed(context.name, rig.name, "joined")
    for name in removed_names:
        cycle.changed(context.name, name, "left")
