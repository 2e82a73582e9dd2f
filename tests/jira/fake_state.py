"""The state of a fake JIRA site, the actions of its users, and a subset of JQL."""

import re
import time
from datetime import datetime
from itertools import count
from zoneinfo import ZoneInfo

CATEGORIES = {"To Do": "new", "In Progress": "indeterminate", "In Review": "indeterminate", "Blocked": "indeterminate"}
TYPES = ["Task", "Bug", "Story", "Epic"]
EPIC_LINK, EPIC_NAME = "customfield_10101", "customfield_10103"


class JiraApiError(Exception):
    def __init__(self, status, message):
        self.status, self.message = status, message


class FakeJiraState:
    def __init__(self, is_cloud):
        self.is_cloud = is_cloud
        self.url = ""
        self.issues, self.links, self.files = {}, {}, {}
        self.statuses = CATEGORIES | {"Done": "done"}
        self.unreachable = set()
        self.needs_resolution = False
        self.members = {"me", "manager"}
        self.zone = ZoneInfo("UTC")
        self.clock_skew = 0
        self.unindexed = set()
        """Ids that the search does not find yet."""
        self.is_lagging = False
        self._ids = count(10001)
        self._keys = {}

    def get_time(self):
        return time.time() + self.clock_skew

    def build_rich_text(self, text):
        paragraph = {"type": "paragraph", "content": [{"type": "text", "text": text}]}
        return {"type": "doc", "version": 1, "content": [paragraph]} if self.is_cloud else text

    def create_issue(self, summary, project="SEC", age=0, **values):
        issue = {"id": str(next(self._ids)), "summary": summary, "description": None, "status": "To Do"}
        issue |= {"priority": "Medium", "type": "Task", "labels": [], "parent": None, "creator": "manager"}
        issue |= {"comments": [], "attachments": [], "properties": {}, "created": self.get_time() - age, **values}
        self.issues[issue["id"]] = issue
        self.move_issue(issue, project)
        issue["updated"] = issue["created"]
        if self.is_lagging:
            self.unindexed.add(issue["id"])
        return issue

    def edit_issue(self, issue, **changes):
        issue.update(changes, updated=self.get_time())

    def move_issue(self, issue, project):
        keys = self._keys.setdefault(project, {})
        self.edit_issue(issue, project=project, key=f"{project}-{len(keys) + 1}")
        keys[issue["key"]] = issue["id"]

    def add_comment(self, issue, body, author="manager", **extra_fields):
        comment = {
            "id": str(next(self._ids)),
            "author": author,
            "body": body,
            "created": self.get_time(),
            **extra_fields,
        }
        self.edit_issue(issue, comments=[*issue["comments"], comment])

    def add_attachment(self, issue, name, data):
        number = str(next(self._ids))
        self.files[number] = data
        self.edit_issue(issue, attachments=[*issue["attachments"], (number, name)])

    def add_blocking_link(self, blocker, blocked):
        self.links[str(next(self._ids))] = (blocker["id"], blocked["id"])
        self.edit_issue(blocker)
        self.edit_issue(blocked)

    def find_issue(self, name):
        """Return an issue by its id, its key or a former key."""
        issue = self.issues.get(self._keys.get(name.rpartition("-")[0], {}).get(name, name))
        if issue is None:
            raise JiraApiError(404, "Issue does not exist or you do not have permission to see it.")
        return issue

    def search_issues(self, jql):
        terms = re.split(r"(?i) AND ", re.split(r"(?i) ORDER BY ", jql)[0])
        predicates = [self._compile_term(term.strip("() ")) for term in terms]
        return [
            issue
            for issue in self.issues.values()
            if issue["id"] not in self.unindexed and all(predicate(issue) for predicate in predicates)
        ]

    def _compile_term(self, term):
        parts = re.fullmatch(r"(\w+) (=|!=|>=|>|in) (.+)", term)
        field, operator, value = parts.groups() if parts else ("", "", "")
        text = value.strip('"')
        match field, operator:
            case "project", "=" if text not in ("SEC", "OPS"):
                raise JiraApiError(400, f"The value '{text}' does not exist for the field 'project'.")
            case (("project" | "status"), "="):
                return lambda issue: issue[field] == text
            case "labels", "=":
                return lambda issue: text in issue["labels"]
            case "creator", "=" if value == "currentUser":
                return lambda issue: issue["creator"] == "me"
            case "id", ">":
                return lambda issue: int(issue["id"]) > int(value)
            case (("key" | "id"), "in"):
                names = set(re.findall(r"[\w-]+", value))
                return lambda issue: issue[field] in names
            case (("updated" | "created"), ">="):
                timestamp = self._parse_time(value)
                return lambda issue: issue[field] >= timestamp
        raise JiraApiError(400, f"Error in the JQL Query: {term}")

    def _parse_time(self, value):
        if value.startswith('"'):
            return datetime.fromisoformat(value.strip('"')).replace(tzinfo=self.zone).timestamp()
        return self.get_time() + 60 * int(value[:-1]) if value.endswith("m") else int(value) / 1000

    def _format_time(self, timestamp):
        local = datetime.fromtimestamp(timestamp, self.zone)
        return f"{local:%Y-%m-%dT%H:%M:%S}.{local.microsecond // 1000:03}{local:%z}"

    def serialize_user(self, name):
        identity = {"accountId": name, "accountType": "atlassian"} if self.is_cloud else {"name": name, "key": name}
        return identity | {"displayName": name.title(), "active": True}

    def serialize_status(self, name):
        return {
            "id": str(list(self.statuses).index(name)),
            "name": name,
            "statusCategory": {"key": self.statuses[name]},
        }

    def serialize_comment(self, comment, with_properties=False):
        payload = comment | {
            "author": self.serialize_user(comment["author"]),
            "created": self._format_time(comment["created"]),
        }
        return {key: value for key, value in payload.items() if with_properties or key != "properties"}

    def serialize_issue(self, issue, field_names, properties=(), max_comments=None):
        def build_ref(number):
            return {"id": number, "key": self.issues[number]["key"]}

        comments = [self.serialize_comment(comment) for comment in issue["comments"][:max_comments]]
        fields = {key: issue[key] for key in ("summary", "description", "labels")} | {
            "status": self.serialize_status(issue["status"]),
            "priority": {"name": issue["priority"]},
            "issuetype": {"id": str(TYPES.index(issue["type"])), "name": issue["type"]},
            "project": {"key": issue["project"], "projectTypeKey": issue.get("project_type", "software")},
            "creator": self.serialize_user(issue["creator"]),
            "created": self._format_time(issue["created"]),
            "updated": self._format_time(issue["updated"]),
            "comment": {"comments": comments, "startAt": 0, "total": len(issue["comments"])},
            "attachment": [
                {
                    "id": file_id,
                    "filename": name,
                    "size": len(self.files[file_id]),
                    "content": f"{self.url}/secure/attachment/{file_id}",
                }
                for file_id, name in issue["attachments"]
            ],
            "issuelinks": [
                {"id": number, "type": {"name": "Blocks"}}
                | (
                    {"outwardIssue": build_ref(blocked)}
                    if blocker == issue["id"]
                    else {"inwardIssue": build_ref(blocker)}
                )
                for number, (blocker, blocked) in self.links.items()
                if issue["id"] in (blocker, blocked)
            ],
        }
        if issue["parent"]:
            parent = build_ref(issue["parent"])
            fields |= {"parent": parent} if self.is_cloud else {EPIC_LINK: parent["key"]}
        payload = {"id": issue["id"], "key": issue["key"], "self": f"{self.url}/rest/api/3/issue/{issue['id']}"}
        payload["fields"] = {key: fields[key] for key in field_names if key in fields}
        selected = {key: value for key, value in issue["properties"].items() if key in properties}
        return payload | ({"properties": selected} if selected else {})
