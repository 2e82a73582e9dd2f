"""The title and body of a pull request. The generated section is delimited, so that users' edits around it survive."""

import os
import re

from allbeads.files import compute_short_hash, read_text
from allbeads.host import Host
from allbeads.model import Rig
from allbeads.protocols.gates import Handoff
from allbeads.records import BeadRecord
from allbeads_agents.api import ADAPTER_FILE, require_project_path
from allbeads_federation.api import get_bead
from allbeads_gates.api import is_ai_attribution
from allbeads_github.mentions import escape_mentions
from allbeads_github.pulls.payloads import PullRequest
from allbeads_relay.api import AdapterSelection, GuidanceConfig, read_project

_GENERATED_SECTION = re.compile(r"(?s)<!-- allbeads:evidence (\w+) -->.*?<!-- /allbeads:evidence -->")
_MAX_TITLE_LENGTH = 250
_MAX_BODY_LENGTH = 65_000
_MAX_EVIDENCE_LENGTH = 40_000
_GATE_STATUS_LABELS = frozendict({"needs-person": "for a person to check"})


class PullDescription:
    """The text that describes one handoff."""

    def __init__(self, host: Host, handoff: Handoff) -> None:
        guidance = _read_guidance(host, handoff.rig)
        self._template = _read_template(host, handoff.rig, guidance.pr_template)
        title = escape_mentions(" ".join(handoff.bead["title"].split()))
        self._title = title[:_MAX_TITLE_LENGTH].strip() or handoff.branch
        evidence = _format_evidence(host, handoff, show_providers=not guidance.no_attribution)
        if guidance.no_attribution:
            evidence = "\n".join(line for line in evidence.split("\n") if not is_ai_attribution(line))
        evidence = escape_mentions(evidence.replace("<!--", "<!\u200b--")[:_MAX_EVIDENCE_LENGTH])
        # The hash shows later whether a user has changed the title.
        title_hash = compute_short_hash(self._title)
        self._section = f"<!-- allbeads:evidence {title_hash} -->\n{evidence}\n<!-- /allbeads:evidence -->"

    def build_initial_fields(self) -> dict[str, str]:
        """Return the title and body of a new pull request."""
        return {"title": self._title, "body": f"{self._section}\n\n{self._template}".strip()[:_MAX_BODY_LENGTH]}

    def build_changed_fields(self, pull: PullRequest) -> dict[str, str]:
        """Return the fields of `pull` that need an update. A title that a user set is preserved."""
        old_body = (pull["body"] or "").replace("\r\n", "\n")
        match = _GENERATED_SECTION.search(old_body)
        if match:
            new_body = old_body[: match.start()] + self._section + old_body[match.end() :]
        else:
            new_body = f"{old_body}\n\n{self._section}".strip()
        changes = {}
        if new_body != old_body:
            changes["body"] = new_body
        if match and match[1] == compute_short_hash(pull["title"]) and pull["title"] != self._title:
            changes["title"] = self._title
        return changes


def _read_guidance(host: Host, rig: Rig) -> GuidanceConfig:
    if not os.path.lexists(os.path.join(rig.path, ADAPTER_FILE)):
        return GuidanceConfig()
    return read_project(host, rig, AdapterSelection()).adapter.guidance


def _read_template(host: Host, rig: Rig, name: str | None) -> str:
    """Read the template from the user's checkout, which no worker can modify."""
    if not name:
        return ""
    path = require_project_path(rig.path, name)
    if not os.path.isfile(path):
        host.screen.warn(f"The `prTemplate` {name} is not in {rig.path}, so the pull request has none.")
        return ""
    return read_text(path).replace("\r\n", "\n")


def _format_evidence(host: Host, handoff: Handoff, *, show_providers: bool) -> str:
    bead = get_bead(host, handoff.bead["id"], rig=handoff.rig.full_name)
    gate_lines = [
        f"- {_format_inline(gate['name'])}: {_GATE_STATUS_LABELS.get(gate['status'], gate['status'])}"
        for gate in handoff.evidence["gates"]
    ]
    review_lines = []
    for number, review in enumerate(handoff.evidence["reviews"], 1):
        reviewer = f"{review['provider']} ({review['vendor']})" if show_providers else f"Review {number}"
        review_lines.append(f"- {reviewer}: {'no objection' if review['status'] == 'success' else 'objects'}")
        review_lines.append(f"  - {_format_inline(review['summary'])}")
        for finding in review.get("findings", ()):
            parts = (finding.get("severity"), finding.get("file"), finding.get("title"))
            review_lines.append(f"  - {_format_inline(': '.join(filter(None, parts)))}")
    # Naming an issue here links it to the pull request, even if the issue was opened first.
    discovered_lines = []
    for dependent in bead["dependents"]:
        if dependent["dependency_type"] == "discovered-from" and dependent.get("context") == handoff.rig.context:
            discovered_bead = get_bead(host, dependent["id"], rig=f"{handoff.rig.context}/{dependent['rig']}")
            discovered_lines.append(f"- {_format_bead(discovered_bead)}")
    # The end of a block quote also ends any unclosed code fence in the summary.
    summary = "\n".join(f"> {line}" for line in handoff.evidence["summary"].split("\n"))
    sections = {"Gates": gate_lines, "Reviews": review_lines, "Discovered on the way": discovered_lines}
    paragraphs = [f"### {heading}\n\n" + "\n".join(lines) for heading, lines in sections.items() if lines]
    return "\n\n".join([summary, f"For {_format_bead(bead)}, checked at {handoff.commit}.", *paragraphs])


def _format_bead(bead: BeadRecord) -> str:
    ref = bead.get("external_ref")
    return _format_inline(f"{bead['id']} ({ref})" if ref else bead["id"])


def _format_inline(text: str) -> str:
    """Collapse `text` to one line of Markdown that cannot open an HTML tag."""
    return " ".join(text.split()).replace("<", "\\<")
