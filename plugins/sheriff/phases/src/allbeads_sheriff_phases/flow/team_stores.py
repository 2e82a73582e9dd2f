"""Cached access to the digests of a team's stores."""

from collections.abc import Collection, MutableMapping, Sequence
from typing import NamedTuple

from allbeads.errors import AbError, StoreError, convert_to_ab_error
from allbeads.files import get_stat_signature
from allbeads.host import Host
from allbeads.model import Ref, Rig
from allbeads_boss.api import BossTeam, RemoteSyncState, TeamRig, get_shadow_path, is_managed_clone, read_shadows
from allbeads_federation.api import ask, open_store
from allbeads_sheriff_phases.flow.digest import RigView, StoreDigest, build_digest, merge_digests


class CachedDigest(NamedTuple):
    """A digest, with the signature of the files from which it was built."""

    watched_paths: Sequence[str]
    signature: list[int]
    digest: StoreDigest


class TeamStores:
    """Reads a team's stores. `cache` is keyed by rig path, and a store is read again only if its files changed."""

    def __init__(self, host: Host, team: BossTeam, cache: MutableMapping[str, CachedDigest]) -> None:
        self.team = team
        self.read_errors: dict[str, AbError] = {}
        """The error of each member that `read_members` could not read, by name."""
        self._host = host
        self._cache = cache

    def refresh_exports(self) -> None:
        """Refresh the index, which concurrently re-exports the Dolt stores that changed."""
        ask(self._host, lambda graph: None, context=self.team.boss.rig.context)

    def read_boss(self) -> RigView:
        """Return the view of the Boss."""
        return self._read_view(self.team.boss)

    def read_members(self) -> dict[str, RigView]:
        """Return the view of each readable member, by name."""
        views = {}
        for member in self.team.members:
            try:
                if member.clone or self._is_available(member.rig):
                    views[member.rig.name] = self._read_view(member)
            except (AbError, OSError) as error:
                self.read_errors[member.rig.name] = convert_to_ab_error(error)
        return views

    def list_unreadable_members(self, readable_names: Collection[str]) -> dict[str, set[str]]:
        """Return the other members by name, each with the ids of the Boss's beads that its shadows refer to."""
        names = [member.rig.name for member in self.team.members if member.rig.name not in readable_names]
        return {name: self._list_shadow_targets(name) for name in names}

    def invalidate_cache(self, rig: Rig) -> None:
        """Drop the rig's digest after a write, which a coarse file timestamp might not reveal."""
        self._cache.pop(rig.path, None)

    def _list_shadow_targets(self, rig_name: str) -> set[str]:
        boss = self.team.boss.rig
        shadows = read_shadows(get_shadow_path(boss.path, rig_name)).values()
        targets = (Ref.parse(edge["uri"]) for shadow in shadows for edge in shadow.get("dependencies") or ())
        return {target.id for target in targets if target.rig.lower() == boss.name.lower()}

    def _read_view(self, member: TeamRig) -> RigView:
        if not self._is_available(member.rig):
            raise StoreError("It has not been fetched yet.", "The next cycle tries again.")
        is_boss = member == self.team.boss
        newest = local = self._read_digest(member.rig, is_boss=is_boss)
        if member.clone and member.clone.rig != member.rig and self._is_available(member.clone.rig):
            remote = self._read_digest(member.clone.rig, is_boss=is_boss)
            if remote.beads or remote.deleted_ids:
                newest = merge_digests(local, remote)
        prefix = member.annotations.get("prefix") or newest.prefix or member.rig.name.lower().replace(".", "-")
        return RigView(member.rig.name, newest, local, prefix.rstrip("-"), self.team.get_persona(member))

    def _is_available(self, rig: Rig) -> bool:
        return not is_managed_clone(self._host, rig) or RemoteSyncState(self._host, rig.path).is_fetched

    def _read_digest(self, rig: Rig, *, is_boss: bool) -> StoreDigest:
        cached = self._cache.get(rig.path)
        if cached and cached.watched_paths and get_stat_signature(cached.watched_paths) == cached.signature:
            return cached.digest
        store = open_store(self._host, rig)
        signature = get_stat_signature(store.watched())
        if cached and cached.signature == signature:
            return cached.digest
        boss = self.team.boss.rig
        shadowed_ids = read_shadows(get_shadow_path(boss.path, rig.name)).keys()
        digest = build_digest(store.read(), boss.name, shadowed_ids, is_boss=is_boss)
        digest = digest._replace(keeps_tombstones=not store.export)
        # The path of an export can change, so such a store is opened on every call.
        watched_paths = () if store.export else store.watched()
        self._cache[rig.path] = CachedDigest(watched_paths, signature, digest)
        return digest
