"""A `.beads` directory, and the metadata and config files that describe its store."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from functools import cached_property

lazy import yaml

from allbeads.errors import StoreError
from allbeads.files import read_text

_CONFIG_FILES = ("config.yaml", "config.local.yaml")
_DESCRIPTOR_FILES = ("metadata.json", "config.json", *_CONFIG_FILES, "redirect")
# Old versions of bd wrote some of these names to `jsonl_export` by mistake.
_AUXILIARY_FILE_PATTERN = (
    r".*\.(base|left|right)\.jsonl|.*\.meta\.json|(sync_base|interactions|routes|molecules|deletions)\.jsonl"
    r"|(backup|\.br_history)/.*"
)
_RESTORE_HINT = "Correct the file, or restore it from git."


class BeadsDirectory:
    """A `.beads` directory, as it was listed when this object was created.

    `discovery_paths` are the redirect and worktree files through which the directory was found.
    """

    def __init__(self, path: str, discovery_paths: Sequence[str] = ()) -> None:
        self.path = path
        self.entry_names = frozenset(os.listdir(path))
        self._discovery_paths = discovery_paths

    def join_path(self, *names: str) -> str:
        """Return a path inside the directory."""
        return os.path.join(self.path, *names)

    def find_file(self, name: str) -> str | None:
        """Return the path of an entry, or None if it does not exist."""
        return self.join_path(name) if name in self.entry_names else None

    def read_text(self, name: str) -> str:
        """Return the text of a file, or "" if it does not exist."""
        return read_text(self.join_path(name)) if name in self.entry_names else ""

    @property
    def has_sqlite(self) -> bool:
        """Whether br or an old bd keeps an SQLite database here."""
        return any(name.endswith(".db") for name in self.entry_names)

    def list_watched_paths(self) -> list[str]:
        """Return the paths that determine the store's location and layout. The directory's mtime covers new files."""
        descriptor_paths = [self.join_path(name) for name in _DESCRIPTOR_FILES if name in self.entry_names]
        return [*self._discovery_paths, self.path, *descriptor_paths]

    @cached_property
    def metadata(self) -> dict[str, object]:
        """The contents of `metadata.json`. As in bd, keys are case-insensitive and empty values count as absent."""
        name = "metadata.json" if "metadata.json" in self.entry_names else "config.json"
        try:
            metadata = json.loads(self.read_text(name).strip() or "{}")
        except (ValueError, RecursionError) as error:
            raise StoreError(f"{self.join_path(name)} is not valid JSON: {error}", _RESTORE_HINT) from None
        if not isinstance(metadata, dict):
            raise StoreError(f"{self.join_path(name)} does not hold a JSON object.", _RESTORE_HINT)
        return {key.casefold(): value for key, value in metadata.items() if value}

    def get_setting(self, key: str) -> str:
        """Return the scalar config value of a dotted key, or ""."""
        # bd's default config is nearly all comments, so this test usually avoids importing the YAML parser.
        if not any(key.rpartition(".")[2] in text for text in self._uncommented_configs.values()):
            return ""
        value = dict(self.settings).get(key)
        return str(value).strip() if value and isinstance(value, str | int | float) else ""

    @cached_property
    def settings(self) -> list[tuple[str, object]]:
        """Every dotted key and value of the config files. A later pair overrides an earlier one."""
        return [pair for name, text in self._uncommented_configs.items() if text for pair in self._parse_config(name)]

    @cached_property
    def jsonl_path(self) -> str:
        """The path of the store's JSONL file, which may not exist yet."""
        return next(filter(os.path.lexists, self.jsonl_candidates), self.jsonl_candidates[0])

    @cached_property
    def jsonl_candidates(self) -> list[str]:
        """The possible paths of the JSONL file, in order of preference."""
        configured_names = [self.get_setting("export.path"), self.get_setting("import.path")]
        metadata_name = str(self.metadata.get("jsonl_export", "")).strip()
        if metadata_name != "beads.jsonl":  # the former default, which often remains after the file was renamed
            configured_names.append(metadata_name)
        names = [name for name in configured_names if _is_store_file_name(name)]
        return [self.join_path(name) for name in dict.fromkeys([*names, "issues.jsonl", "beads.jsonl"])]

    def _parse_config(self, name: str) -> list[tuple[str, object]]:
        text = self.read_text(name)
        try:
            return list(_flatten_table(yaml.safe_load(text), "", max_depth=2))
        except Exception as error:  # for a bad date, tag or escape, PyYAML propagates its converter's exception
            cause = " ".join(str(error).split())
            raise StoreError(f"{self.join_path(name)} is not valid YAML: {cause}", _RESTORE_HINT) from None

    @cached_property
    def _uncommented_configs(self) -> dict[str, str]:
        return {name: _strip_comments(self.read_text(name).lower()) for name in _CONFIG_FILES}


def _is_store_file_name(name: str) -> bool:
    return bool(name) and name.isprintable() and not re.fullmatch(_AUXILIARY_FILE_PATTERN, name)


def _strip_comments(text: str) -> str:
    return "".join(line for line in text.splitlines() if not line.lstrip().startswith("#"))


def _flatten_table(table: object, prefix: str, max_depth: int) -> Iterator[tuple[str, object]]:
    if not isinstance(table, dict):
        return
    for key, value in table.items():
        dotted_key = f"{prefix}{key}".lower()
        if isinstance(value, dict) and max_depth:
            yield from _flatten_table(value, f"{dotted_key}.", max_depth - 1)
        else:
            yield dotted_key, value
