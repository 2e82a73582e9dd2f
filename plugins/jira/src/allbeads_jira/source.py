"""The sync source for each JIRA project of a context."""

from base64 import b64encode
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from hashlib import sha256

from allbeads.credentials import secret
from allbeads.errors import ConfigError
from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.model import Context
from allbeads.protocols.sources import Source, Tracker
from allbeads_jira.project import JiraProject
lazy from allbeads_boss.api import read_team
lazy from allbeads_jira.rest_client import JiraClient
lazy from allbeads_jira.settings import validate_project_key
lazy from allbeads_jira.tracker import JiraTracker
lazy from allbeads_mirror.api import is_signed, open_client


class JiraSource:
    """The `Source` for one project."""

    kind = "jira"
    has_workflow = True
    fields = ("title", "description", "status", "priority", "issue_type", "labels")

    def __init__(self, host: Host, project: JiraProject, rig: str) -> None:
        self._host = host
        self._project = project
        self.rig = rig
        self.settings = project.settings
        self.site = project.site
        self.name = f"{project.site}/{project.key}"

    def owns(self, ref: str) -> bool:
        """Return whether `ref` names an issue of this project."""
        project_key, _, number = self._project.parse_issue_key(ref).rpartition("-")
        return project_key == self._project.key and number.isdecimal()

    @asynccontextmanager
    async def connect(self) -> AsyncIterator[Tracker]:
        """Open a connection with the context's token."""
        headers = {"Authorization": self._build_authorization(), "Accept": "application/json"}
        async with open_client(self.settings["url"], headers, "JIRA") as http:
            yield JiraTracker(JiraClient(http, is_cloud=self._project.is_cloud), self._project)

    def delivery_id(self, headers: Mapping[str, str], body: bytes) -> str | None:
        """Return the id of a webhook request, or None if its signature is invalid."""
        if not is_signed(self._host, self._project.context, self.settings, headers.get("x-hub-signature"), body):
            return None
        return headers.get("x-atlassian-webhook-identifier") or sha256(body).hexdigest()

    def _build_authorization(self) -> str:
        token = secret(self._host, self._project.context, self.settings)
        if not self._project.is_cloud:
            return f"Bearer {token}"
        if not self.settings["email"]:
            hint = f"Run `ab config set contexts.{self._project.context}.jira.email ADDRESS`."
            raise ConfigError("JIRA Cloud needs the `email` of the token's account.", hint)
        return "Basic " + b64encode(f"{self.settings['email']}:{token}".encode()).decode()


@hookimpl
def ab_sources(host: Host, context: Context) -> list[Source]:
    """Return a source for each project that the settings or the Boss's manifest name."""
    settings = context.settings.get("jira")
    if not settings:
        return []
    table_name = f"contexts.{context.name}.jira"
    rigs_by_project = _read_manifest_projects(host, context) | settings["projects"]
    if key := settings["project"]:
        default_rig = context.rigs[0].name if len(context.rigs) == 1 else None
        rigs_by_project[key] = settings["rig"] or rigs_by_project.get(key) or default_rig
        if not rigs_by_project[key]:
            raise ConfigError(f"The JIRA project {key} has no rig.", f"Run `ab config set {table_name}.rig NAME`.")
    if not rigs_by_project:
        raise ConfigError(f"`{table_name}` names no project.", f"Run `ab config set {table_name}.project KEY`.")
    return [JiraSource(host, JiraProject(context.name, key, settings), rig) for key, rig in rigs_by_project.items()]


def _read_manifest_projects(host: Host, context: Context) -> dict[str, str]:
    """Return the rig for each project key in an `allbeads.jira-project` annotation."""
    if not context.settings["boss"]:
        return {}
    rigs_by_project: dict[str, str] = {}
    for member in read_team(host, context).members:
        for key in member.annotations.get("jira-project", "").replace(",", " ").split():
            try:
                rigs_by_project.setdefault(validate_project_key(key), member.rig.name)
            except ValueError as error:
                message = f"`allbeads.jira-project` of {member.rig.name}: {error}."
                raise ConfigError(message, "Correct the manifest.") from None
    return rigs_by_project
