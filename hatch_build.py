"""Derives the `allbeads` package's requirements, and its list of optional commands, from the workspace."""

import os
import tomllib
from pathlib import Path
from typing import Any

from hatchling.metadata.plugin.interface import MetadataHookInterface


class WorkspaceMetadata(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        extras: dict[str, list[str]] = self.config["extras"]
        optional = {
            extra: [self._requirement(directory) for directory in directories] for extra, directories in extras.items()
        }
        metadata["dependencies"] = [self._requirement(directory) for directory in self.config["default"]]
        metadata["optional-dependencies"] = {**optional, "all": sorted(set().union(*optional.values()))}
        # Lets the kernel, which knows no plugin, say which extra a missing command belongs to.
        metadata["entry-points"] = {
            "allbeads.extras": {
                command: extra
                for extra, directories in extras.items()
                for directory in directories
                if "[" not in directory
                for command in self._project(directory).get("entry-points", {}).get("allbeads.commands", {})
            }
        }

    def _project(self, directory: str) -> dict[str, Any]:
        project: dict[str, Any] = tomllib.loads(Path(self.root, directory, "pyproject.toml").read_text("utf-8"))[
            "project"
        ]
        return project

    def _requirement(self, member: str) -> str:
        """`member` is a folder, which an extra of its own may follow in brackets."""
        directory, bracket, extra = member.partition("[")
        project = self._project(directory)
        name = project["name"] + bracket + extra
        # pip knows no workspaces and needs a path. uv finds the pin in the workspace, and wheels must hold no path.
        if "PIP_BUILD_TRACKER" in os.environ:
            return f"{name} @ {Path(self.root, directory).as_uri()}"
        return f"{name}=={project['version']}"
