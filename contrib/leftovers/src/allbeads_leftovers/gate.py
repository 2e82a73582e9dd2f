"""A gate that checks only the lines that a change adds, so existing code never fails it."""

import re
from typing import NamedTuple

from allbeads.hooks import hookimpl
from allbeads.protocols.gates import Gate, Submission, Verdict


class _Rule(NamedTuple):
    description: str
    suffixes: tuple[str, ...]
    """The rule applies to paths that end with one of these. "" matches every path."""
    pattern: re.Pattern[str]


_MAX_FINDINGS = 20
_SCRIPT_SUFFIXES = (".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx")
_RULES = (
    _Rule("a conflict marker", ("",), re.compile(r"(<{7}|>{7}) \S")),
    _Rule("a breakpoint", (".py",), re.compile(r"\s*(import i?pdb; *)?(breakpoint|i?pdb\.set_trace)\(\)")),
    _Rule("a breakpoint", _SCRIPT_SUFFIXES, re.compile(r"\s*debugger\s*(;|$)")),
    _Rule("a focused test, which disables the others", _SCRIPT_SUFFIXES, re.compile(r"\s*(describe|it|test)\.only\b")),
)


class LeftoversGate:
    """Rejects conflict markers, breakpoints and focused tests."""

    name = "leftovers"

    async def check(self, submission: Submission) -> Verdict:
        """Fail with the location of each match. The line itself is not quoted, because it could contain a secret."""
        findings = [
            f"{path!r}, line {line_number}: {rule.description}"
            for path, lines in submission.added_lines.items()
            for rule in _RULES
            if path.lower().endswith(rule.suffixes)
            for line_number, line in lines
            if rule.pattern.match(line.removeprefix("\ufeff"))
        ]
        if not findings:
            return Verdict("passed")
        evidence = ["Remove these:", *findings[:_MAX_FINDINGS]]
        if len(findings) > _MAX_FINDINGS:
            evidence.append(f"and {len(findings) - _MAX_FINDINGS} more")
        return Verdict("failed", "\n".join(evidence))


@hookimpl
def ab_gates() -> list[Gate]:
    """Register the gate `leftovers`."""
    return [LeftoversGate()]
