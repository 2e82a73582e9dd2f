"""Conformance suites for commands and agent tools."""

import inspect
import json
import re
from collections.abc import Sequence
from typing import get_type_hints

from pydantic import TypeAdapter

from allbeads.protocols.tools import AgentTool
from allbeads.testing.user import User

_MAX_SUMMARY_LENGTH = 56


class CommandConformance:
    """Requires the fixture `words`: arguments of `ab` that succeed, such as `["dep", "cycles"]`."""

    def test_summary_fits_help_line(self, user: User, words: Sequence[str]) -> None:
        host = user.host()
        entries = [
            entry for entry in host.plugins.list_entries("allbeads.commands") if entry.name.split(".")[0] == words[0]
        ]
        assert entries
        for entry in entries:
            assert 0 < len(host.plugins.load_command(entry).summary) <= _MAX_SUMMARY_LENGTH

    def test_help_names_command(self, user: User, words: Sequence[str]) -> None:
        assert f"ab {words[0]}" in user.json(*words, "--help")["help"]

    def test_json_output_is_single_value(self, user: User, words: Sequence[str]) -> None:
        result = user.spawn(*words, "--json")
        assert result.code == 0, result
        json.loads(result.out)

    def test_piped_output_is_plain_text(self, user: User, words: Sequence[str]) -> None:
        result = user.run(*words)
        assert result.code == 0, result
        assert "\x1b" not in result.out


class ToolConformance:
    """Requires the fixture `tool`, an `AgentTool`."""

    def test_name_is_portable(self, tool: AgentTool) -> None:
        assert re.fullmatch(r"[A-Za-z0-9_-]{1,64}", tool.name)

    def test_function_is_async_and_documented(self, tool: AgentTool) -> None:
        assert inspect.iscoroutinefunction(tool.function)
        assert inspect.getdoc(tool.function)

    def test_parameters_have_json_schema(self, tool: AgentTool) -> None:
        parameters = list(inspect.signature(tool.function).parameters.values())
        assert parameters, "The first parameter takes the ToolCall."
        hints = get_type_hints(tool.function)
        for parameter in parameters[1:]:
            assert parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
            assert parameter.name in hints, f"`{parameter.name}` has no annotation."
            TypeAdapter(hints[parameter.name]).json_schema()
