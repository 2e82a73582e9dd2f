"""Builds the directed acyclic graph of what led to a decision, a vote, an answer or a file version."""

import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from typing import Literal, NamedTuple, TypedDict, cast

from allbeads.errors import AmbiguousError, NotFoundError
from allbeads_ask.history.events import Event, read_events
from allbeads_ask.history.file_trees import hash_file
from allbeads_ask.roles.project import AskProject

type _NodeType = Literal["question", "answer", "decision", "vote"]


class EventNode(TypedDict):
    """A question with its answer, a decision or a vote."""

    id: str
    type: _NodeType
    timestamp: str | None
    by: str | None
    question: str
    result: str | None
    refs: list[str]


class ArtifactNode(TypedDict):
    """A version of a file."""

    id: str
    type: Literal["artifact"]
    path: str
    hash: str
    is_current: bool


TraceEdge = TypedDict("TraceEdge", {"from": str, "to": str})
"""An edge from a cause to its effect."""


class Trace(TypedDict):
    """The result of `ask trace`."""

    id: str
    """The id of the traced node."""
    nodes: list[EventNode | ArtifactNode]
    """Causes come before their effects."""
    edges: list[TraceEdge]


class FileVersion(NamedTuple):
    """A version of a file, with its origin."""

    path: str
    hash: str
    writer_id: str
    """The id of the answer or decision that wrote this version, or "" if none did."""


type _Vertex = str | FileVersion
"""The id of a question, decision or vote, or a version of a file."""


class History:
    """An index of a project's questions, answers, decisions and votes."""

    def __init__(self, project: AskProject) -> None:
        self.questions: dict[str, Event] = {}
        self.results: dict[str, Event] = {}
        """The last answer to each question, and each decision and vote, by id."""
        self._inputs: defaultdict[str, list[FileVersion]] = defaultdict(list)
        self._child_ids: defaultdict[str, list[str]] = defaultdict(list)
        self._writer_ids: dict[tuple[str, str], str] = {}
        events = read_events(project, "question", "escalation", "answer", "decision", "vote")
        # A git merge of two logs leaves their events out of order.
        for event in sorted(events, key=lambda event: str(event.get("timestamp"))):
            if event.get("id"):
                self._add_event(event)

    def __contains__(self, event_id: str) -> bool:
        return event_id in self.results or event_id in self.questions

    def iter_causes(self, vertex: _Vertex) -> Iterator[_Vertex]:
        """Yield the direct causes of `vertex`."""
        if isinstance(vertex, FileVersion):
            if vertex.writer_id:
                yield vertex.writer_id
            return
        source_ids = self.results.get(vertex, {}).get("sources", [])
        yield from (cause_id for cause_id in (*source_ids, *self._child_ids[vertex]) if cause_id in self)
        yield from self._inputs[vertex]

    def get_file_version(self, path: str, file_hash: str) -> FileVersion:
        """Return a file version with its latest writer among the events indexed so far."""
        return FileVersion(path, file_hash, self._writer_ids.get((path, file_hash), ""))

    def _add_event(self, event: Event) -> None:
        event_id = event["id"]
        if event["type"] == "question":
            self.questions.setdefault(event_id, event)
            if parent_id := event.get("parent"):
                self._child_ids[parent_id].append(event_id)
            return
        for path, input_hash in (event.get("given") or {}).items():
            self._inputs[event_id].append(self.get_file_version(path, input_hash))
        if event["type"] == "escalation":
            return
        self.results[event_id] = event
        outputs = {event["path"]: event["hash"]} if event["type"] == "decision" else event.get("changed") or {}
        for path, output_hash in outputs.items():
            if output_hash:
                self._writer_ids[path, output_hash] = event_id


def build_trace(project: AskProject, target: str | None = None) -> Trace:
    """Trace `target`, which is an id, a suffix of an id, or a file. The default is the latest result."""
    history = History(project)
    root = _resolve_target(project, history, target)
    if isinstance(root, str):
        decision_id = history.results.get(root, {}).get("decision", "")
        if decision_id in history.results:
            root = decision_id  # the answer only repeats the user's decision

    get_current_hash = cache(partial(_get_current_hash, project))
    nodes: dict[_Vertex, EventNode | ArtifactNode] = {}
    edges: list[tuple[str, str]] = []
    # An iterative depth-first search, because a history can be deeper than the recursion limit.
    stack = [(root, history.iter_causes(root))]
    on_stack = {root}
    while stack:
        vertex, causes = stack[-1]
        cause = next(causes, None)
        if cause is None:
            stack.pop()
            on_stack.remove(vertex)
            if isinstance(vertex, str):
                nodes[vertex] = _build_event_node(history, vertex)
            else:
                nodes[vertex] = _build_artifact_node(vertex, get_current_hash(vertex.path))
        elif cause not in on_stack:  # only an edited log can contain a cycle
            edges.append((_get_node_id(cause), _get_node_id(vertex)))
            if cause not in nodes:
                stack.append((cause, history.iter_causes(cause)))
                on_stack.add(cause)
    return {
        "id": _get_node_id(root),
        "nodes": list(nodes.values()),
        "edges": [{"from": cause_id, "to": effect_id} for cause_id, effect_id in dict.fromkeys(edges)],
    }


def _get_node_id(vertex: _Vertex) -> str:
    if isinstance(vertex, str):
        return vertex
    version = f"{vertex.path}@{vertex.hash}"
    return f"{version} from {vertex.writer_id}" if vertex.writer_id else version


def _resolve_target(project: AskProject, history: History, target: str | None) -> _Vertex:
    if not target:
        if not history.results:
            raise NotFoundError(f"Nothing has been answered or decided in {project.rig.name} yet.", "Ask a role first.")
        return list(history.results)[-1]
    suffix = target.strip().lower()
    if suffix in history:
        return suffix
    matches = [event_id for event_id in history.questions | history.results if event_id.endswith(suffix)]
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise AmbiguousError(f"Several ids end in `{target}`.", f"Name one of: {', '.join(matches[-5:])}.")
    absolute_path = project.host.paths.expand(target, project.host.cwd)
    for portable_path in (project.get_portable_path(absolute_path), target):
        if file_hash := _get_current_hash(project, portable_path):
            return history.get_file_version(portable_path, file_hash)
    raise NotFoundError(f"No question, decision, vote or file matches `{target}`.", "`ask log` shows the ids.")


def _get_current_hash(project: AskProject, portable_path: str) -> str | None:
    with suppress(OSError, ValueError):
        path = project.resolve_portable_path(portable_path)
        if os.path.isfile(path):
            return hash_file(path)
    return None


def _build_artifact_node(version: FileVersion, current_hash: str | None) -> ArtifactNode:
    return {
        "id": _get_node_id(version),
        "type": "artifact",
        "path": version.path,
        "hash": version.hash,
        "is_current": current_hash == version.hash,
    }


def _build_event_node(history: History, event_id: str) -> EventNode:
    question = history.questions.get(event_id, {})
    result = history.results.get(event_id, {})
    return {
        "id": event_id,
        "type": cast("_NodeType", result.get("type", "question")),
        "timestamp": (result or question).get("timestamp"),
        "by": result.get("by") or result.get("from") or question.get("from"),
        "question": question.get("body") or result.get("question", ""),
        "result": result.get("answer") or result.get("decision") or result.get("winner"),
        "refs": result.get("refs", []),
    }
