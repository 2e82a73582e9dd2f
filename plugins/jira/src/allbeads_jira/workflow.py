"""Selects the transition that gives an issue a bead's status. An ambiguous choice is an error, never a guess."""

from allbeads.protocols.sources import RefusedError
from allbeads_jira.field_converter import FieldConverter
from allbeads_jira.payloads import Issue, IssueTypeStatuses, RequestBody, ScreenField, Transition
from allbeads_jira.project import JiraProject
from allbeads_jira.rest_client import JiraClient

# There is no default for closed, where workflows differ the most.
_DEFAULT_STATUS_NAMES = frozendict(open=("To Do", "Open"), in_progress=("In Progress",), blocked=("Blocked",))


class TransitionSelector:
    """Builds transition requests, caching each project's statuses."""

    def __init__(self, client: JiraClient, converter: FieldConverter, project: JiraProject) -> None:
        self._client = client
        self._converter = converter
        self._settings = project.settings
        self._table_name = f"contexts.{project.context}.jira"
        self._statuses_by_project: dict[str, list[IssueTypeStatuses]] = {}

    async def build_transition_request(self, issue_id: str, status: str) -> RequestBody | None:
        """Return the request body, or None if the issue has `status` already or its workflow has no equivalent."""
        issue: Issue = await self._client.fetch_json(f"issue/{issue_id}", fields="status,issuetype")
        key, current_status = issue["key"], issue["fields"]["status"]
        if self._converter.convert_status(current_status) == status:
            return None
        target = self._settings["statuses"].get(status) or await self._infer_status_name(issue, status)
        if target is None:
            return None
        response = await self._client.fetch_json(f"issue/{issue_id}/transitions", expand="transitions.fields")
        transitions: list[Transition] = response["transitions"]
        candidates = [
            transition for transition in transitions if transition["to"]["name"].casefold() == target.casefold()
        ]
        if not candidates:
            names = ", ".join(sorted({f"`{transition['to']['name']}`" for transition in transitions})) or "nowhere"
            message = f"{key} has no transition from `{current_status['name']}` to `{target}`. It can go to: {names}."
            raise RefusedError(message, f"Move it in JIRA, or set `{self._table_name}.statuses.{status}`.")
        selected = min(candidates, key=lambda transition: len(_list_required_fields(transition)))
        if required_fields := _list_required_fields(selected):
            message = f"{key} can't go to `{target}` without a value for: {', '.join(required_fields)}."
            raise RefusedError(message, "Move it in JIRA.")
        request: RequestBody = {"transition": {"id": selected["id"]}}
        # JIRA rejects a field that is not on the transition's screen.
        resolution_field = (selected.get("fields") or {}).get("resolution")
        if resolution_field and (resolution := self._select_resolution(key, resolution_field)):
            request["fields"] = {"resolution": {"name": resolution}}
        return request

    def _select_resolution(self, issue_key: str, field: ScreenField) -> str | None:
        """Return the configured resolution, or None if `field` is optional and does not allow it."""
        configured: str = self._settings["resolution"]
        allowed_names = [value["name"] for value in field.get("allowedValues") or ()] or [configured]
        for name in allowed_names:
            if name.casefold() == configured.casefold():
                return name
        if not field.get("required"):
            return None
        message = f"{issue_key} needs a resolution, and `{configured}` is not one of: {', '.join(allowed_names)}."
        raise RefusedError(message, f"Run `ab config set {self._table_name}.resolution NAME`.")

    async def _infer_status_name(self, issue: Issue, status: str) -> str | None:
        """Choose from the whole workflow, because the only status that is reachable from here may be "Won't Do"."""
        project_key = issue["key"].rpartition("-")[0]
        if project_key not in self._statuses_by_project:
            self._statuses_by_project[project_key] = await self._client.fetch_json(f"project/{project_key}/statuses")
        names = {
            jira_status["name"]
            for issue_type in self._statuses_by_project[project_key]
            if issue_type["id"] == issue["fields"]["issuetype"]["id"]
            for jira_status in issue_type["statuses"]
            if self._converter.convert_status(jira_status) == status
        }
        for name in _DEFAULT_STATUS_NAMES.get(status, ()):
            if name in names:
                return name
        if len(names) == 1:
            return names.pop()
        if not names and status not in ("open", "closed"):
            return None
        choices = ", ".join(f"`{name}`" for name in sorted(names))
        cause = f"is ambiguous: it could be {choices}" if names else "matches no status of the workflow"
        hint = f"Run `ab config set {self._table_name}.statuses.{status} NAME`."
        raise RefusedError(f"For {issue['key']}, `{status}` {cause}.", hint)


def _list_required_fields(transition: Transition) -> list[str]:
    """Return the names of the fields for which `transition` needs a value that the mirror cannot supply."""
    return [
        field.get("name", field_id)
        for field_id, field in (transition.get("fields") or {}).items()
        if field.get("required")
        and not field.get("hasDefaultValue")
        and field_id not in ("resolution", "summary", "issuetype")
    ]
