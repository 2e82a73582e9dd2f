"""A lenient reader for hand-written YAML settings. Every value is a string, and every error has a line number."""

import re
from collections.abc import Collection

import yaml

from allbeads.errors import ConfigError, suggest_spelling
from allbeads.syntax_hints import find_syntax_hint, normalize_whitespace, strip_curly_quotes

FORMAT_VERSION = 1
_MAX_CHARACTERS = 50_000
_DASH_VALUE = re.compile(r"(?m)(:[ \t]+)-(?=[ \t]*(?:$|[,}])|[ \t]+#)")
"""Matches `key: -`, which is not valid YAML but is a common way to write "none"."""
_EMPTY_LIST_SPELLINGS = ("none", "null", "~", "-", "\u2013", "\u2014")


class YamlReader:
    """Parses `text`, which starts at line `first_line` of the file `path`. Invalid input raises `ConfigError`."""

    def __init__(self, path: str, text: str, first_line: int = 1) -> None:
        self._path = path
        self._first_line = first_line
        if len(text) > _MAX_CHARACTERS:
            raise self._build_error_at(0, f"the settings are longer than {_MAX_CHARACTERS} characters", "Shorten them.")
        self._root = self._compose_nodes(_DASH_VALUE.sub(r"\1none", normalize_whitespace(text)))

    def read_settings(self, allowed_keys: Collection[str]) -> dict[str, yaml.Node]:
        """Check the optional `version` key, and return the other top-level settings."""
        settings = self.read_mapping(self._root, ["version", *allowed_keys])
        version = settings.pop("version", None)
        if version and self.read_list(version) != [str(FORMAT_VERSION)]:
            hint = "Upgrade AllBeads, or correct that line."
            raise self.build_error(version, f"the version is not {FORMAT_VERSION}", hint)
        return settings

    def read_mapping(self, node: yaml.Node | None, allowed_keys: Collection[str]) -> dict[str, yaml.Node]:
        """Return a mapping's values by key. In a key, case is ignored, and a space or dash equals an underscore."""
        if node is None or node.value == "":
            return {}
        if not isinstance(node, yaml.MappingNode):
            hint = f"Use: {', '.join(allowed_keys)}."
            raise self.build_error(node, "lines of the form `name: value` are expected", hint)
        mapping: dict[str, yaml.Node] = {}
        for key_node, value_node in node.value:
            key = self.validate_choice(key_node, re.sub("[ -]", "_", self.read_scalar(key_node)), allowed_keys)
            if key in mapping:
                raise self.build_error(key_node, f"`{key}` is set twice", "Keep one of the two.")
            mapping[key] = value_node
        return mapping

    def read_scalar(self, node: yaml.Node) -> str:
        """Return a single value, without surrounding whitespace or curly quotes."""
        if not isinstance(node, yaml.ScalarNode):
            raise self.build_error(node, "a single value is expected", "Remove the list or table.")
        if re.search("[\ud800-\udfff]", node.value):
            raise self.build_error(node, "an escape sequence is a Unicode surrogate", "Type the character itself.")
        return strip_curly_quotes(str(node.value).strip())

    def read_list(self, node: yaml.Node | None) -> list[str]:
        """Return the distinct items of a sequence or a comma-separated value. `none` or a dash is an empty list."""
        if node is None:
            return []
        if isinstance(node, yaml.SequenceNode):
            items = [self.read_scalar(item) for item in node.value]
        elif self.read_scalar(node).lower() in _EMPTY_LIST_SPELLINGS:
            return []
        else:
            items = [strip_curly_quotes(item.strip()) for item in str(node.value).split(",")]
        return list(dict.fromkeys(item for item in items if item))

    def validate_choice(self, node: yaml.Node, value: str, choices: Collection[str]) -> str:
        """Return `value` in lower case if it is one of `choices`."""
        if value.lower() not in choices:
            hint = suggest_spelling(value, choices) or f"Use: {', '.join(choices)}."
            raise self.build_error(node, f"`{value}` is unknown", hint)
        return value.lower()

    def build_error(self, node: yaml.Node, problem: str, hint: str) -> ConfigError:
        """Return an error that names the file and the line of `node`."""
        return self._build_error_at(node.start_mark.line, problem, hint)

    def _build_error_at(self, line_index: int, problem: str, hint: str) -> ConfigError:
        return ConfigError(f"{self._path}, line {self._first_line + line_index}: {problem}.", hint)

    def _compose_nodes(self, text: str) -> yaml.Node | None:
        try:
            root: yaml.Node | None = yaml.compose(text, yaml.BaseLoader)
        except yaml.MarkedYAMLError as error:
            line_index = error.problem_mark.line if error.problem_mark else 0
            hint = find_syntax_hint(text, error) or "Correct that line."
            raise self._build_error_at(line_index, f"this is not valid YAML: {error.problem}", hint) from None
        except yaml.reader.ReaderError as error:
            line_index = text.count("\n", 0, error.position)
            raise self._build_error_at(line_index, "it has a control character", "Remove it.") from None
        except OverflowError, ValueError:
            problem = "a backslash starts an invalid escape sequence"
            raise self._build_error_at(0, problem, "Write paths with /.") from None
        except RecursionError:
            raise self._build_error_at(0, "the settings are nested too deeply", "Use plain lists.") from None
        return root
