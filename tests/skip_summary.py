"""Builds the report of missing programs that ends a test run, from the reasons of the skipped tests."""

import re
import shutil
from collections import Counter
from typing import NamedTuple


class Tool(NamedTuple):
    """A program or schema that `make test-tools` installs."""

    label: str
    reason_pattern: str
    program: str | None = None
    """The executable to look up on PATH, since a skip reason may name several programs of which one is missing."""


TOOLS = [
    Tool("actionlint", r"actionlint"),
    Tool("agent CLIs (Claude Code, Codex, opencode)", r"tests/agents/install"),
    Tool("bd (its tests also need a database server; see docs/releasing.md)", r"\bbd\b", "bd"),
    Tool("Bubblewrap", r"bubblewrap|bwrap", "bwrap"),
    Tool("Chromium", r"chromium", "chromium"),
    Tool("GitHub API schemas", r"tests/github/install"),
    Tool("Graphviz", r"\bdot\b|graphviz", "dot"),
    Tool("JIRA rich-text schema", r"tests/jira/install"),
    Tool("Node.js", r"\b(node|npm)\b", "npm"),
    Tool("Redis", r"\bredis\b", "redis-server"),
    *(Tool(name, rf"\b{name}\b", name) for name in ("fish", "openssl", "ssh", "systemd-analyze", "tmux", "zsh")),
]


def find_missing_tools(reason):
    return [
        tool
        for tool in TOOLS
        if re.search(tool.reason_pattern, reason, re.IGNORECASE) and not (tool.program and shutil.which(tool.program))
    ]


def format_counts(heading, counts):
    return [heading, *(f"{count:6}  {label}" for label, count in sorted(counts.items()))] if counts else []


def format_skip_summary(reasons):
    """Return the report's lines, given one reason for each skipped test."""
    tool_counts, other_counts = Counter(), Counter()
    for reason in reasons:
        if tools := find_missing_tools(reason):
            tool_counts.update(tool.label for tool in tools)
        else:
            other_counts[reason] += 1
    lines = [
        *format_counts("Tests skipped for reasons other than a missing program:", other_counts),
        *format_counts("Tests skipped because a program or schema is missing:", tool_counts),
    ]
    if tool_counts:
        lines.append("Install the missing programs with: make test-tools")
    return lines
