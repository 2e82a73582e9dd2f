"""A YAML reader that consumes keys as they are read, so that the unread ones can be reported."""

from collections.abc import Iterator
from typing import Any, ClassVar, override

import yaml

from allbeads.errors import ConfigError
from allbeads.files import read_file

_MAX_BYTES = 1 << 20
_MAX_KEYS = 100_000  # With aliases, a small file can expand to any number of keys.
_IMPLICIT_TAGS = ("tag:yaml.org,2002:null", "tag:yaml.org,2002:merge")


class _StringLoader(yaml.SafeLoader):
    """Loads scalars as strings, since a context may be named `no` and a project `007`. Rejects duplicate keys."""

    yaml_implicit_resolvers: ClassVar[Any] = {  # type: ignore[misc]
        first_char: [resolver for resolver in resolvers if resolver[0] in _IMPLICIT_TAGS]
        for first_char, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }
    _key_count = 0

    @override
    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen_keys: set[str] = set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode) or key.value in seen_keys:
                raise yaml.MarkedYAMLError(problem="this key is repeated, or is not text", problem_mark=key.start_mark)
            seen_keys.add(key.value)
        return node

    @override
    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        super().flatten_mapping(node)
        self._key_count += len(node.value)
        if self._key_count > _MAX_KEYS:
            raise yaml.MarkedYAMLError(problem=f"it holds over {_MAX_KEYS} keys", problem_mark=node.start_mark)


class YamlFile:
    """A loaded file, with every mapping that has been opened in it."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.skipped_keys: dict[str, str] = {}
        """The reason why each key is not imported. It never includes the value, which could be a secret."""
        self.mappings: list[YamlMapping] = []
        self._key_count = 0
        self.root = YamlMapping(self, "", self._load_document())

    def _load_document(self) -> Any:
        try:
            return yaml.load(read_file(self.path, _MAX_BYTES), _StringLoader)
        except yaml.MarkedYAMLError as error:
            # The exception's full message quotes the line, which could contain a secret.
            location = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
            raise self.build_error(f"{location} is not valid YAML: {error.problem}", "Correct that line.") from None
        except yaml.YAMLError:
            raise self.build_error(" is not UTF-8 text", "Save it again as UTF-8.") from None
        except RecursionError, ValueError, LookupError, AttributeError:
            raise self.build_error(
                " is nested too deeply, or has a value that does not fit its tag", "Correct it."
            ) from None

    def count_keys(self, count: int) -> None:
        """Add `count` to the number of keys read. Raises `ConfigError` above the limit."""
        self._key_count += count
        if self._key_count > _MAX_KEYS:
            raise self.build_error(f" holds over {_MAX_KEYS} keys", "Make the file smaller.")

    def build_error(self, cause: str, hint: str) -> ConfigError:
        """Return an error whose message is the file's path, directly followed by `cause`."""
        return ConfigError(f"{self.path}{cause}.", f"{hint} To continue without the file, add --no-import.")


class YamlMapping:
    """A mapping at `location` in the file. With `normalize_keys`, letter case and `-` versus `_` are ignored."""

    def __init__(self, file: YamlFile, location: str, values: object, *, normalize_keys: bool = True) -> None:
        self._file = file
        self.location = location
        if not isinstance(values, dict | None):
            subject = f"`{location}`" if location else "the file"
            raise file.build_error(f": {subject} must hold keys and values", "Check the indentation.")
        file.count_keys(1 + len(values or ()))
        self.values: dict[str, Any] = {}
        for key, value in (values or {}).items():
            name = str(key).strip().lower().replace("-", "_") if normalize_keys else str(key)
            if name in self.values:
                raise file.build_error(f": `{self.qualify_key(name)}` is there twice", "Remove one.")
            if value is not None:
                self.values[name] = value
        self.requested_keys: list[str] = []
        file.mappings.append(self)

    def qualify_key(self, key: str) -> str:
        """Return the full path of `key` in the file."""
        return f"{self.location}.{key}" if self.location else key

    def pop_text(self, key: str) -> str:
        """Remove and return the scalar at `key`, or "" if it is absent."""
        value = self._pop_value(key)
        if not isinstance(value, str | int | float | None):
            raise self._build_type_error(key, "a single value")
        return "" if value is None else str(value).strip()

    def pop_integer(self, key: str) -> int | None:
        """Remove and return the non-negative integer at `key`, or None if it is absent."""
        text = self.pop_text(key)
        if text and not (text.isdecimal() and len(text) < 10):
            raise self._build_type_error(key, "a whole number")
        return int(text) if text else None

    def pop_mapping(self, key: str, *, normalize_keys: bool = True) -> YamlMapping:
        """Remove and return the mapping at `key`, which is empty if it is absent."""
        return YamlMapping(self._file, self.qualify_key(key), self._pop_value(key), normalize_keys=normalize_keys)

    def pop_mappings(self, key: str, name_key: str) -> Iterator[YamlMapping]:
        """Remove the list at `key` and yield its non-empty mappings. Their `name_key` identifies them in messages."""
        items = self._pop_value(key) or []
        if not isinstance(items, list):
            raise self._build_type_error(key, f"a list, with `- {name_key}: NAME` for each")
        for index, item in enumerate(items):
            mapping = YamlMapping(self._file, f"{self.qualify_key(key)}[{index}]", item)
            if isinstance(name := mapping.values.get(name_key), str):
                mapping.location = f"{self.qualify_key(key)}[{index}:{name}]"
            if mapping.values:
                yield mapping

    def discard_key(self, key: str, reason: str) -> None:
        """Remove `key`, and report it as skipped if it had a value."""
        if self._pop_value(key) not in (None, "", [], {}):
            self.report_skipped(key, reason)

    def report_skipped(self, key: str, reason: str) -> None:
        """Record that `key` is not imported."""
        self._file.skipped_keys[self.qualify_key(key)] = reason

    def _pop_value(self, key: str) -> Any:
        self.requested_keys.append(key)
        return self.values.pop(key, None)

    def _build_type_error(self, key: str, expected: str) -> ConfigError:
        return self._file.build_error(f": `{self.qualify_key(key)}` must be {expected}", "Correct it.")
