"""The sync source for each rig that the `issues` setting names."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from fnmatch import fnmatchcase
from typing import Any

from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.model import Context, Rig
from allbeads.protocols.sources import Source, Tracker
from allbeads_github.issues.field_converter import build_source_name, parse_issue_url
from allbeads_github.repositories import find_repository
lazy from allbeads_github.client import connect_to_github
lazy from allbeads_github.issues.tracker import open_issue_tracker
lazy from allbeads_github.pulls.origin_notes import build_origin_note
lazy from allbeads_mirror.api import is_signed


class IssueSource:
    """The `Source` for one repository's issues."""

    kind = "github"
    fields = ("title", "description", "status", "labels")
    has_workflow = False

    def __init__(self, host: Host, rig: Rig, repository: str, settings: Mapping[str, Any]) -> None:
        self._host = host
        self._rig = rig
        self._repository = repository
        self.settings = settings
        self.site: str = settings["url"]
        self.name = build_source_name(self.site, repository)
        self.rig = rig.name

    def owns(self, ref: str) -> bool:
        """Return whether `ref` is the URL of an issue in this repository."""
        location = parse_issue_url(self.site, ref)
        return location is not None and location.repository.lower() == self._repository.lower()

    @asynccontextmanager
    async def connect(self) -> AsyncIterator[Tracker]:
        """Open a connection, and verify that the token can read the repository."""
        async with connect_to_github(self._host, self._rig.context) as client:
            yield await open_issue_tracker(client, self._repository, self._build_note)

    def delivery_id(self, headers: Mapping[str, str], body: bytes) -> str | None:
        """Return the id of a webhook request, or None if it has none or its signature is invalid."""
        if not is_signed(self._host, self._rig.context, self.settings, headers.get("x-hub-signature-256"), body):
            return None
        return headers.get("x-github-delivery") or None

    def _build_note(self, bead_id: str) -> str:
        return build_origin_note(self._host, self._rig, bead_id)


@hookimpl
def ab_sources(host: Host, context: Context) -> list[Source]:
    """Return a source for each selected rig, and warn about each name that selects none."""
    settings = context.settings.get("github") or {}
    key = f"{host.paths.config}: `contexts.{context.name}.github.issues`"
    sources: dict[str, Source] = {}
    for pattern in settings.get("issues", ()):
        rigs = [rig for rig in context.rigs if fnmatchcase(rig.name.lower(), pattern.lower())]
        repositories = {rig: repository for rig in rigs if (repository := find_repository(host, rig))}
        is_literal = set("*?[").isdisjoint(pattern)
        if is_literal and not rigs:
            host.screen.warn(f"{key} names `{pattern}`, which is not a rig. `ab rig list` shows the rigs.")
        elif is_literal and not repositories:
            cause = f"whose remote is not one of the context's on {settings['url']}"
            host.screen.warn(f'{key} names `{pattern}`, {cause}. Set `repos.{pattern} = "OWNER/NAME"` there.')
        for rig, repository in repositories.items():
            source = IssueSource(host, rig, repository, settings)
            first_rig = sources.setdefault(source.name, source).rig
            if first_rig != rig.name:
                message = f"{key} names `{first_rig}` and `{rig.name}`, which are both {repository}."
                host.screen.warn(f"{message} Only `{first_rig}` is mirrored.")
    return list(sources.values())
