"""Converts between JIRA's fields and bd's."""

import re

from allbeads.protocols.sources import ItemFields
from allbeads_jira.markup.adf import convert_adf_to_markdown, convert_markdown_to_adf
from allbeads_jira.markup.wiki import convert_markdown_to_wiki, convert_wiki_to_markdown
from allbeads_jira.payloads import IssueFields, RequestBody, RichText, Status
from allbeads_jira.project import JiraProject

# Data Center's search neither matches nor returns properties, so there the marker is stored in a label.
MARKER_LABEL_PREFIX = "allbeads-made-"
_MAX_SUMMARY_LENGTH = 255
_STATUS_BY_CATEGORY = frozendict(indeterminate="in_progress", done="closed")
_STATUS_BY_NAME = frozendict({"blocked": "blocked", "on hold": "deferred", "deferred": "deferred"})
_LEGACY_PRIORITIES = frozendict(blocker=0, critical=1, major=2, minor=3, trivial=4)
_DEFAULT_TYPE_NAMES = frozendict(task="Task", bug="Bug", feature="Story", epic="Epic")
_TYPE_ALIASES = frozendict({"new feature": "feature", "feature": "feature", "improvement": "feature", "defect": "bug"})


def convert_to_markdown(text: RichText | None) -> str:
    """Convert a description or a comment body from either markup."""
    return convert_adf_to_markdown(text) if isinstance(text, dict) else convert_wiki_to_markdown(text or "")


def sanitize_label(label: str) -> str:
    """Replace whitespace, which JIRA does not allow in a label."""
    return re.sub(r"\s+", "_", label)


class FieldConverter:
    """Maps statuses, priorities and issue types by the names in a project's settings."""

    def __init__(self, project: JiraProject) -> None:
        settings = project.settings
        self._is_cloud = project.is_cloud
        self._priority_names: list[str] = settings["priorities"]
        self._type_names: dict[str, str] = {**_DEFAULT_TYPE_NAMES, **settings["types"]}
        self._statuses: dict[str, str] = {name.casefold(): status for status, name in settings["statuses"].items()}
        self._priorities = _LEGACY_PRIORITIES | {
            name.casefold(): rank for rank, name in enumerate(self._priority_names)
        }
        self._types = _TYPE_ALIASES | {name.casefold(): issue_type for issue_type, name in self._type_names.items()}

    def convert_to_rich_text(self, markdown: str) -> RichText:
        """Convert `markdown` to the site's markup."""
        return convert_markdown_to_adf(markdown) if self._is_cloud else convert_markdown_to_wiki(markdown)

    def convert_status(self, status: Status) -> str:
        """Return the bead status for a JIRA status."""
        name = status["name"].casefold()
        if name in self._statuses:
            return self._statuses[name]
        category = status.get("statusCategory") or {}
        default = _STATUS_BY_CATEGORY.get(category.get("key", ""), "open")
        return default if default == "closed" else _STATUS_BY_NAME.get(name, default)

    def convert_from_jira(self, fields: IssueFields) -> ItemFields:
        """Return an issue's fields in bd's terms."""
        priority = fields.get("priority")
        priority_name = priority.get("name", "") if priority else ""
        return {
            "title": fields["summary"],
            "description": convert_to_markdown(fields.get("description")),
            "status": self.convert_status(fields["status"]),
            "priority": self._priorities.get(priority_name.casefold(), 2),
            "issue_type": self._types.get(fields["issuetype"]["name"].casefold(), "task"),
            "labels": sorted(
                label for label in fields.get("labels") or () if not label.startswith(MARKER_LABEL_PREFIX)
            ),
        }

    def convert_to_jira(self, fields: ItemFields) -> RequestBody:
        """Return the `fields` object of a request. Status and labels are omitted, since they need other operations."""
        jira_fields: RequestBody = {}
        if "title" in fields:
            jira_fields["summary"] = " ".join(fields["title"].split())[:_MAX_SUMMARY_LENGTH]
        if "description" in fields:
            description = fields["description"]
            jira_fields["description"] = self.convert_to_rich_text(description) if description else None
        if "priority" in fields:
            jira_fields["priority"] = {"name": self._priority_names[min(max(int(fields["priority"]), 0), 4)]}
        if "issue_type" in fields:
            jira_fields["issuetype"] = {"name": self._type_names.get(fields["issue_type"], self._type_names["task"])}
        return jira_fields
