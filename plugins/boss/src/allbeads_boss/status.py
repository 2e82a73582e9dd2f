"""Each Boss's member rigs and their epics, for `ab boss show`."""

from typing import TypedDict

from allbeads.errors import NotFoundError
from allbeads.host import Host
from allbeads_boss.git.sync_targets import is_managed_clone
from allbeads_boss.layout import PERSONAS_DIRECTORY, read_persona
from allbeads_boss.shadows import Shadow, get_shadow_path, read_shadows
from allbeads_boss.team import BossTeam, TeamRig, read_team


class MemberStatus(TypedDict):
    """A member rig and the shadows of its epics."""

    name: str
    url: str | None
    checkout: str | None
    """The path of the user's checkout. None if there is only a managed clone."""
    persona: str | None
    annotations: dict[str, str]
    epics: list[Shadow]


class BossStatus(TypedDict):
    """A Boss and its member rigs."""

    context: str
    rig: str
    path: str
    rigs: list[MemberStatus]


def list_bosses(host: Host, context_name: str | None = None) -> list[BossStatus]:
    """Return the Boss of `context_name`, or of every context. Raise NotFoundError if there is none."""
    contexts = [host.context(context_name)] if context_name else host.contexts.values()
    bosses = [_get_boss_status(host, read_team(host, context)) for context in contexts if context.settings["boss"]]
    if not bosses:
        hint = "Make one with `ab boss init`, or join one with `ab context add`."
        raise NotFoundError("No context has a Boss.", hint)
    return bosses


def _get_boss_status(host: Host, team: BossTeam) -> BossStatus:
    boss = team.boss.rig
    members = [_get_member_status(host, team, member) for member in team.members]
    return {"context": boss.context, "rig": boss.name, "path": boss.path, "rigs": members}


def _get_member_status(host: Host, team: BossTeam, member: TeamRig) -> MemberStatus:
    boss = team.boss.rig
    persona = team.get_persona(member)
    if persona and read_persona(boss.path, persona) is None:
        host.screen.warn(f"{boss.full_name} has no file for the persona `{persona}` in {PERSONAS_DIRECTORY}.")
    shadows = read_shadows(get_shadow_path(boss.path, member.rig.name))
    return {
        "name": member.rig.name,
        "url": member.clone.url if member.clone else None,
        "checkout": None if is_managed_clone(host, member.rig) else member.rig.path,
        "persona": persona or None,
        "annotations": member.annotations,
        "epics": [shadow for shadow in shadows.values() if shadow["status"] != "tombstone"],
    }
