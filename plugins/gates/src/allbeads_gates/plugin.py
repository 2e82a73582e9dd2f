"""The built-in gates, which check every change."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from allbeads.errors import AbError
from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.protocols.gates import Gate, Submission, Verdict
from allbeads_gates.attribution import find_attributions
from allbeads_gates.paths import find_out_of_scope_paths, find_protected_paths
from allbeads_gates.privacy import find_leaks, redact_secrets

_MAX_LISTED_VIOLATIONS = 50


class _RuleGate(NamedTuple):
    """A gate that fails if `find_violations` returns anything."""

    host: Host
    name: str
    find_violations: Callable[[Submission], Sequence[str]]
    heading: str
    """The first line of the evidence. `{owned_paths}` is substituted."""

    async def check(self, submission: Submission) -> Verdict:
        """Return the verdict, with the violations as evidence."""
        try:
            violations = self.find_violations(submission)
        except AbError as error:
            return Verdict("cannot-run", f"{error.message} {error.hint}")
        if not violations:
            return Verdict("passed")
        lines = [self.heading.format(owned_paths=", ".join(submission.owned_paths))]
        # A file name can contain a line break, an escape sequence or a secret.
        lines += [text if text.isprintable() else ascii(text) for text in violations[:_MAX_LISTED_VIOLATIONS]]
        if len(violations) > _MAX_LISTED_VIOLATIONS:
            lines.append(f"and {len(violations) - _MAX_LISTED_VIOLATIONS} more")
        return Verdict("failed", redact_secrets(self.host, "\n".join(lines)))


@hookimpl
def ab_gates(host: Host) -> list[Gate]:
    """Return the scope, protected-paths, privacy and attribution gates."""
    return [
        _RuleGate(host, "scope", find_out_of_scope_paths, "This bead owns only {owned_paths}. Undo the changes to:"),
        _RuleGate(
            host, "protected-paths", find_protected_paths, "Only the user may change these. Undo the changes to:"
        ),
        _RuleGate(
            host,
            "privacy",
            partial(find_leaks, host),
            "Remove these. Use a variable, a relative path or a placeholder:",
        ),
        _RuleGate(host, "attribution", find_attributions, "This project does not credit AI tools. Remove that from:"),
    ]
