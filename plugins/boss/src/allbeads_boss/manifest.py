"""A parser for the manifest format of Google's git-repo."""

import os
import re
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from typing import NamedTuple
from urllib.parse import urljoin, urlsplit, urlunsplit
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring

from allbeads.errors import AbError
from allbeads.files import read_file
from allbeads.remotes import convert_to_url, validate_remote
from allbeads.syntax_hints import find_syntax_hint

_MAX_FILE_BYTES = 8 << 20
_MAX_FILES = 200
_MAX_PROJECTS = 10_000
_MAX_DEPTH = 20
_ELEMENT_NAMES = ("remote", "default", "project", "extend-project", "remove-project", "include", "annotation")
_ATTRIBUTE_NAMES = ("name", "path", "fetch", "revision", "upstream", "groups", "value")
_DEFAULT_HINT = "Correct the manifest."


class ManifestError(AbError):
    """A manifest is invalid or exceeds a limit."""

    code = "manifest"


def build_manifest_error(path: str, cause: str) -> ManifestError:
    """Return the error for an invalid declaration in the manifest file at `path`."""
    return ManifestError(f"{path}: {cause}.", _DEFAULT_HINT)


class Project(NamedTuple):
    """A repository in a manifest, with all defaults applied."""

    name: str
    path: str
    url: str
    revision: str
    upstream: str
    """The branch that receives changes when `revision` is a tag or a commit."""
    groups: tuple[str, ...]
    annotations: tuple[tuple[str, str], ...]

    def matches_groups(self, group_filter: str) -> bool:
        """Apply a git-repo group filter, in which a leading `-` excludes and the last matching term wins."""
        groups = {*self.groups, "all", f"name:{self.name}", f"path:{self.path}"}
        if "notdefault" not in self.groups:
            groups.add("default")
        matching_terms = [term for term in _split_groups(group_filter) if term.removeprefix("-") in groups]
        return bool(matching_terms) and not matching_terms[-1].startswith("-")


class _Node(NamedTuple):
    """An element, with the groups and revision that it inherits from the `<include>` elements above it."""

    element: Element
    file_path: str
    inherited_groups: tuple[str, ...]
    inherited_revision: str

    def get_attribute(self, name: str) -> str:
        return self.element.get(name, "")

    def require_attribute(self, name: str) -> str:
        if not (value := self.get_attribute(name)):
            raise self.build_error(f"<{self.element.tag}> has no `{name}`")
        return value

    def get_upstream(self) -> str:
        return self.get_attribute("dest-branch") or self.get_attribute("upstream")

    def list_groups(self) -> tuple[str, ...]:
        return (*_split_groups(self.get_attribute("groups")), *self.inherited_groups)

    def validate_relative_path(self, path: str) -> str:
        segments = {segment.lower() for segment in re.split(r"[/\\]", path.rstrip("/"))}
        if path != "." and (path.startswith(("/", "\\", "~")) or segments & {".", "..", ".git"}):
            raise self.build_error(f"the path `{path}` leads out of its directory")
        return path.rstrip("/")

    def build_error(self, cause: str) -> ManifestError:
        return build_manifest_error(self.file_path, cause)


class Manifest:
    """A parsed manifest: its `projects`, and `warnings` and `advisories` about its syntax.

    Args:
        root: The repository that holds the manifest. Includes are relative to it, and may not leave it.
        entry_path: The top-level manifest file, relative to `root`.
        base_url: The repository's URL, against which relative remotes are resolved.

    Raises:
        ManifestError: The manifest is invalid or exceeds a limit.
    """

    def __init__(self, root: str, entry_path: str, base_url: str) -> None:
        self.warnings: list[str] = []
        self.advisories: list[str] = []
        self._root = os.path.realpath(root)
        self._base_url = base_url
        self._file_count = 0
        self._projects_by_path: dict[str, Project] = {}
        nodes = list(self._expand_includes(os.path.join(self._root, entry_path), (), (), ""))
        self._remotes = _index_by_name(node for node in nodes if node.element.tag == "remote")
        self._default = _index_by_name(node for node in nodes if node.element.tag == "default").get("")
        for node in nodes:
            match node.element.tag:
                case "project":
                    self._add_project(node)
                case "extend-project":
                    self._extend_project(node)
                case "remove-project":
                    self._remove_project(node)
                case "submanifest":
                    self.warnings.append(f"{node.file_path}: the projects of <submanifest> are not read.")
        self.projects = list(self._projects_by_path.values())

    def _expand_includes(
        self, path: str, include_stack: tuple[str, ...], groups: tuple[str, ...], revision: str
    ) -> Iterator[_Node]:
        for element in self._parse_file(path, include_stack):
            node = _Node(element, path, groups, revision)
            if element.tag != "include":
                yield node
                continue
            name = node.validate_relative_path(node.require_attribute("name"))
            included_path = os.path.join(self._root, name)
            # A Boss keeps its manifests in a subdirectory, so users also write a sibling's bare file name.
            sibling_path = os.path.join(os.path.dirname(path), name)
            if not os.path.lexists(included_path) and os.path.lexists(sibling_path):
                included_path = sibling_path
            yield from self._expand_includes(
                included_path,
                (*include_stack, os.path.realpath(path)),
                (*groups, *_split_groups(node.get_attribute("groups"))),
                node.get_attribute("revision") or revision,
            )

    def _parse_file(self, path: str, include_stack: tuple[str, ...]) -> Element:
        def build_error(cause: str, hint: str = "") -> ManifestError:
            return ManifestError(f"{path} {cause}.", hint or _DEFAULT_HINT)

        self._file_count += 1
        real_path = os.path.realpath(path)
        if not real_path.startswith(self._root + os.sep):
            raise build_error("leads out of its repository")
        if real_path in include_stack:
            raise build_error(f"includes itself: {' → '.join(map(os.path.basename, (*include_stack, real_path)))}")
        if self._file_count > _MAX_FILES or len(include_stack) > _MAX_DEPTH:
            raise build_error(f"is one include too many: the limits are {_MAX_FILES} files and {_MAX_DEPTH} levels")
        try:
            data = read_file(path, _MAX_FILE_BYTES).removeprefix(BOM_UTF8).lstrip()
            root: Element = fromstring(data)
        except FileNotFoundError:
            cause = f"is missing, but {include_stack[-1]} includes it" if include_stack else "is missing"
            raise build_error(cause) from None
        except DefusedXmlException:
            raise build_error("declares an XML entity, which a manifest may not") from None
        except (ParseError, ValueError, LookupError) as error:
            hint = find_syntax_hint(data.decode(errors="replace"), error)
            raise build_error(f"is not valid XML: {error}", hint) from None
        if root.tag != "manifest":
            raise build_error(f"starts with <{root.tag}>, not <manifest>")
        for name in {name for element in root.iter() for name in (element.tag, *element.attrib)}:
            if name != name.lower() and name.lower() in (*_ELEMENT_NAMES, *_ATTRIBUTE_NAMES):
                raise build_error(f"has `{name}`, which git-repo reads only as `{name.lower()}`")
        return root

    def _add_project(self, node: _Node, parent: Project | None = None, depth: int = 0) -> None:
        name = node.validate_relative_path(node.require_attribute("name"))
        if parent:
            name = f"{parent.name}/{name}"
        path = node.validate_relative_path(node.get_attribute("path") or name)
        if parent:
            path = f"{parent.path}/{path}"
        remote = self._get_remote(node, name)
        revision = (
            node.get_attribute("revision")
            or node.inherited_revision
            or remote.get_attribute("revision")
            or self._get_default("revision")
        )
        if not revision:
            raise node.build_error(f"the project `{name}` has no revision, and <default> gives none")
        if len(self._projects_by_path) >= _MAX_PROJECTS or depth > _MAX_DEPTH:
            cause = f"there are more than {_MAX_PROJECTS:,} projects, or they nest over {_MAX_DEPTH} deep"
            raise node.build_error(cause)
        project = Project(
            name=name,
            path=path,
            url=self._build_url(node, name),
            revision=revision,
            upstream=node.get_upstream() or self._get_default("dest-branch") or self._get_default("upstream"),
            groups=node.list_groups(),
            annotations=self._parse_annotations(node),
        )
        self._register_project(node, project)
        for child in node.element.iterfind("project"):
            self._add_project(node._replace(element=child), project, depth + 1)

    def _extend_project(self, node: _Node) -> None:
        name = node.require_attribute("name")
        projects = [project for project in self._projects_by_path.values() if project.name == name]
        if not projects:
            raise node.build_error(f"<extend-project> names `{name}`, which is no project")
        for project in projects:
            if node.get_attribute("path") not in ("", project.path):
                continue
            del self._projects_by_path[project.path]
            extended = project._replace(
                path=node.validate_relative_path(node.get_attribute("dest-path") or project.path),
                url=self._build_url(node, name) if node.get_attribute("remote") else project.url,
                revision=node.get_attribute("revision") or project.revision,
                upstream=node.get_upstream() or project.upstream,
                groups=project.groups + node.list_groups(),
                annotations=project.annotations + self._parse_annotations(node),
            )
            self._register_project(node, extended)

    def _remove_project(self, node: _Node) -> None:
        name, path = node.get_attribute("name"), node.get_attribute("path")
        if not (name or path):
            raise node.build_error("<remove-project> has neither `name` nor `path`")
        projects = [
            project
            for project in self._projects_by_path.values()
            if name in ("", project.name) and path in ("", project.path)
        ]
        if not projects and node.get_attribute("optional").lower() not in ("true", "yes", "1"):
            raise node.build_error(f"<remove-project> names `{name or path}`, which is no project")
        for project in projects:
            del self._projects_by_path[project.path]

    def _register_project(self, node: _Node, project: Project) -> None:
        if project.path in self._projects_by_path:
            raise node.build_error(f"two projects have the path `{project.path}`")
        self._projects_by_path[project.path] = project._replace(groups=tuple(dict.fromkeys(project.groups)))

    def _get_default(self, attribute: str) -> str:
        return self._default.get_attribute(attribute) if self._default else ""

    def _get_remote(self, node: _Node, project_name: str) -> _Node:
        remote_name = node.get_attribute("remote") or self._get_default("remote")
        if remote_name not in self._remotes:
            description = f"the unknown remote `{remote_name}`" if remote_name else "no remote"
            raise node.build_error(f"the project `{project_name}` has {description}")
        return self._remotes[remote_name]

    def _build_url(self, node: _Node, project_name: str) -> str:
        fetch_url = self._get_remote(node, project_name).require_attribute("fetch")
        try:
            # Resolving would disguise an option or a remote helper as a relative path, so reject those first.
            if fetch_url.startswith("-") or "::" in fetch_url.partition("/")[0]:
                validate_remote(fetch_url)
            return validate_remote(f"{_resolve_fetch_url(self._base_url, fetch_url).rstrip('/')}/{project_name}")
        except (AbError, ValueError) as error:
            raise node.build_error(f"the project `{project_name}` is refused: {str(error).rstrip('.')}") from None

    def _parse_annotations(self, node: _Node) -> tuple[tuple[str, str], ...]:
        annotations = []
        for element in node.element.iterfind("annotation"):
            annotation = node._replace(element=element)
            key = annotation.get_attribute("key")
            if key and not annotation.get_attribute("name"):
                advisory = f"{node.file_path}: git-repo itself needs `name` in place of `key` in an annotation."
                self.advisories.append(advisory)
            annotations.append((key or annotation.require_attribute("name"), annotation.require_attribute("value")))
        return tuple(annotations)


def _resolve_fetch_url(base_url: str, fetch_url: str) -> str:
    fetch_url = convert_to_url(fetch_url.rstrip("/") or "/")
    if urlsplit(fetch_url).scheme:
        return fetch_url
    base = urlsplit(convert_to_url(base_url.rstrip("/")))
    path = urlsplit(urljoin(f"http://host{base.path}", fetch_url)).path  # urljoin does not support the ssh scheme
    return urlunsplit((base.scheme, base.netloc, path, "", "")) if base.scheme else path


def _index_by_name(nodes: Iterable[_Node]) -> dict[str, _Node]:
    """Index `<remote>` or `<default>` elements, which apply to the whole manifest. Exact duplicates are allowed."""
    nodes_by_name: dict[str, _Node] = {}
    for node in nodes:
        name = node.require_attribute("name") if node.element.tag == "remote" else ""
        if node.element.attrib and nodes_by_name.setdefault(name, node).element.attrib != node.element.attrib:
            subject = f"<remote> `{name}`" if name else "<default>"
            raise node.build_error(f"{subject} is given twice, differently")
    return nodes_by_name


def _split_groups(text: str) -> list[str]:
    return text.replace(",", " ").split()
