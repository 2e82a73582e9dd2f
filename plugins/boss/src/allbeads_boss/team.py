"""A context's Boss and member rigs, each resolved to the user's checkout or to a managed clone."""

import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from allbeads.errors import AbError
from allbeads.host import Host
from allbeads.identity import config_path
from allbeads.model import Context, Rig
from allbeads.remotes import get_remote_host, normalize_remote, validate_remote
from allbeads_boss.git.exchange import has_unpublished_beads
from allbeads_boss.git.remote_state import RemoteSyncState
from allbeads_boss.git.sync_targets import SyncTarget, get_checkout_url, get_clone_path, is_managed_clone
from allbeads_boss.layout import BOSS_CONFIG_PATH, MANIFEST_PATH, ManifestMember, read_boss_layout
from allbeads_federation.api import derive_rig_name, get_remote_url, is_remote_address


class TeamRig(NamedTuple):
    """The Boss or one of its members."""

    rig: Rig
    """The repository that is written to: the user's checkout if there is one, else the managed clone."""
    clone: SyncTarget | None
    """The managed clone that tracks the remote. None if there is no remote, or its host is not trusted."""
    annotations: dict[str, str]


class TeamProblem(NamedTuple):
    """A problem with one rig, which does not affect the rest of the team."""

    rig_name: str
    message: str
    hint: str = ""


class BossTeam(NamedTuple):
    """A Boss and its member rigs."""

    boss: TeamRig
    members: list[TeamRig]
    default_persona: str
    problems: list[TeamProblem]
    removed_clones: Sequence[SyncTarget] = ()
    """The managed clones of rigs that have left the manifest but still have unpublished beads."""
    advisories: Sequence[str] = ()
    """Non-blocking notes for `ab doctor`."""

    @property
    def clones(self) -> list[SyncTarget]:
        """All managed clones, including `removed_clones`."""
        return [*(member.clone for member in (self.boss, *self.members) if member.clone), *self.removed_clones]

    def get_rig_branch(self, rig: Rig) -> str:
        """Return the branch that the manifest specifies for `rig`, or "" for the remote's default."""
        return next((clone.branch for clone in self.clones if clone.rig.name == rig.name), "")

    def get_persona(self, member: TeamRig) -> str:
        """Return the name of the member's persona, or "" if it has none."""
        return member.annotations.get("persona") or self.default_persona


def has_boss_layout(rig: Rig) -> bool:
    """Return whether `rig` has a Boss config or a manifest.

    An imported config may name an ordinary repository as a Boss. Such a repository is not synchronized with any rig.
    """
    return any(os.path.lexists(os.path.join(rig.path, path)) for path in (BOSS_CONFIG_PATH, MANIFEST_PATH))


def resolve_boss_rig(host: Host, context: Context) -> TeamRig:
    """Return the context's Boss. If that is a managed clone, it may not be fetched or registered yet."""
    location: str = context.settings["boss"]
    if is_remote_address(location):
        checkout = _index_checkouts(host, context.rigs[::-1]).get(normalize_remote(validate_remote(location)))
        rig = checkout or _get_managed_rig(host, context, derive_rig_name(location))
        return _build_team_rig(host, rig, url=location, is_boss=True)
    path = config_path(host, location)
    for rig in context.rigs:
        if rig.path == path:
            return _build_team_rig(host, rig, is_boss=True)
    hint = f"Run `ab boss init {path} --context {context.name}`."
    raise AbError(f"The Boss of `{context.name}`, {path}, is not a registered rig.", hint)


def read_team(host: Host, context: Context) -> BossTeam:
    """Read the context's team from local files. If the manifest lists no rig, the context's checkouts are the members.

    Raises:
        AbError: The Boss cannot be resolved, or its config or manifest is invalid.
    """
    boss = resolve_boss_rig(host, context)
    boss_url = boss.clone.url if boss.clone else boss.rig.path
    layout = read_boss_layout(boss.rig.path, boss_url)
    problems = [TeamProblem(boss.rig.name, warning) for warning in layout.warnings]
    checkouts = _index_checkouts(host, context.rigs)
    rigs_by_name = {rig.name.lower(): rig for rig in context.rigs}
    members = []
    for declared in layout.members:
        remote = normalize_remote(declared.url)
        if remote == normalize_remote(boss_url):
            continue
        try:
            registered_rig = rigs_by_name.get(declared.name.lower())
            member = _resolve_member(host, context, declared, boss.rig, registered_rig, checkouts.get(remote))
        except AbError as error:
            problems.append(TeamProblem(declared.name, error.message, error.hint))
            continue
        if is_managed_clone(host, member.rig) and not _is_trusted_host(member.rig, declared.url, boss_url):
            member = member._replace(clone=None)
            problems.append(_build_untrusted_host_problem(declared, member.rig))
        members.append(member)
    if not layout.members:
        members = [
            _build_team_rig(host, rig) for rig in context.rigs if rig != boss.rig and not is_managed_clone(host, rig)
        ]

    listed_names = {member.rig.name.lower() for member in (boss, *members)}
    listed_names |= {problem.rig_name.lower() for problem in problems}
    unlisted_clones = [_get_unlisted_clone(host, rig) for rig in context.rigs if rig.name.lower() not in listed_names]
    unpublished_clones = [clone for clone in unlisted_clones if has_unpublished_beads(host, clone)]
    problems += [build_unpublished_problem(clone) for clone in unpublished_clones if not clone.url]
    removed_clones = [clone for clone in unpublished_clones if clone.url]
    return BossTeam(boss, members, layout.config.persona, problems, removed_clones, layout.advisories)


def build_unpublished_problem(clone: SyncTarget) -> TeamProblem:
    """Return the problem for a managed clone that has left the manifest with unpublished beads."""
    return TeamProblem(
        clone.rig.name,
        f"It has left the manifest, but {clone.rig.path} holds beads that are not published.",
        f"It stays registered until they are. To discard them, run `ab rig remove {clone.rig.full_name}`.",
    )


def _build_untrusted_host_problem(member: ManifestMember, rig: Rig) -> TeamProblem:
    return TeamProblem(
        member.name,
        f"The manifest puts it on {get_remote_host(member.url) or 'this machine'}, not on the Boss's host.",
        f"If {member.url} is right, run `ab rig trust {rig.full_name}`.",
    )


def _is_trusted_host(rig: Rig, url: str, boss_url: str) -> bool:
    return rig.trust == "trusted" or get_remote_host(url) == get_remote_host(boss_url)


def _index_checkouts(host: Host, rigs: Sequence[Rig]) -> dict[tuple[str, str], Rig]:
    """Return the user's checkouts by normalized remote. Of several with the same remote, the last one wins."""
    return {
        normalize_remote(url): rig for rig in rigs if not is_managed_clone(host, rig) and (url := get_checkout_url(rig))
    }


def _get_unlisted_clone(host: Host, rig: Rig) -> SyncTarget:
    """Return the managed clone of a rig that is not in the manifest, with the URL and branch that it last tracked."""
    path = get_clone_path(host, rig.context, rig.name)
    url = get_remote_url(path) if os.path.isdir(os.path.join(path, ".git")) else None
    branch = RemoteSyncState(host, path).values.get("main", "")
    is_mirror = not is_managed_clone(host, rig)
    clone_rig = Rig(rig.context, rig.name, path, "untrusted") if is_mirror else rig
    return SyncTarget(clone_rig, url or "", branch, is_managed=True, is_mirror=is_mirror)


def _resolve_member(
    host: Host, context: Context, member: ManifestMember, boss: Rig, registered_rig: Rig | None, checkout: Rig | None
) -> TeamRig:
    """Match `member` with `registered_rig`, which has its name, and `checkout`, which has its remote."""
    if checkout and checkout != registered_rig:
        raise AbError(
            f"Your checkout of it is registered as `{checkout.name}`.",
            f"Edges need one name. Run `ab rig remove {checkout.full_name}`, then add it with `--name {member.name}`.",
        )
    if member.name.lower() == boss.name.lower():
        raise AbError("A project has the Boss's own name.", "Give it another with the annotation `allbeads.name`.")
    rig = registered_rig or _get_managed_rig(host, context, member.name)
    if rig.trust == "trusted" and is_managed_clone(host, rig) and (previous_url := get_remote_url(rig.path)):
        trusted_host = get_remote_host(previous_url)
        if trusted_host != get_remote_host(member.url):
            raise AbError(
                f"It was trusted on {trusted_host}, but the manifest has moved it to {member.url}.",
                f"If that is right, delete {rig.path}. If not, correct the manifest.",
            )
    return _build_team_rig(host, rig, url=member.url, branch=member.branch, annotations=member.annotations)


def _build_team_rig(
    host: Host,
    rig: Rig,
    *,
    url: str = "",
    branch: str = "",
    annotations: Mapping[str, str] = frozendict(),
    is_boss: bool = False,
) -> TeamRig:
    clone = None
    if is_managed_clone(host, rig):
        clone = SyncTarget(rig, url, branch, is_managed=True, is_boss=is_boss)
    elif checkout_url := get_checkout_url(rig):
        # The mirror uses the URL that the user chose to clone from, not the manifest's.
        mirror = Rig(rig.context, rig.name, get_clone_path(host, rig.context, rig.name), "untrusted")
        clone = SyncTarget(mirror, checkout_url, branch, is_managed=True, is_boss=is_boss, is_mirror=True)
    return TeamRig(rig, clone, dict(annotations))


def _get_managed_rig(host: Host, context: Context, name: str) -> Rig:
    """Return the rig for the managed clone called `name`, whether or not it is registered."""
    path = get_clone_path(host, context.name, name)
    for rig in context.rigs:
        if rig.name.lower() == name.lower():
            if rig.path != path:
                raise AbError(f"{rig.full_name} already names {rig.path}.", "Register that one under another name.")
            return rig
    return Rig(context.name, name, path, "untrusted", context.settings["boss"] is not None)
