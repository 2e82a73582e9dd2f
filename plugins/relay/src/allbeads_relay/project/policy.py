"""`RunPolicy`: the gates, reviews and providers that a bead and its project's adapter together require."""

import json
import re
from hashlib import sha256
from typing import Literal

import msgspec

from allbeads.errors import suggest_spelling
from allbeads_agents.api import RELAY_DIRECTORY, STATUS_MISCONFIGURED, Capability, CommandStoppedError
from allbeads_relay.project.adapter import GateEntry, RiskClass
from allbeads_relay.project.loader import RelayProject
lazy from allbeads.records import BeadRecord

type GateStage = Literal["plan", "implementation", "delivery", "full", "person"]

_DEFAULT_RISK_CLASS = "normal-code"
_DOCUMENT_PATH = re.compile(
    r"(?is).*\.(?:md|markdown|rst|adoc|png|jpe?g|gif|svg|webp|pdf)"
    r"|(?:readme|licen[cs]e|notice|authors|changelog)(?:\.txt)?"
)
_SPEC_FIELDS = ("title", "description", "design", "acceptance_criteria")


class _RelayMetadata(msgspec.Struct, rename="camel"):
    """A bead's `metadata.agentRelay`."""

    risk_class: str | None = None
    owned_paths: list[str] = []
    gate_groups: list[str] = []
    approval_required: bool = False


class RunPolicy:
    """The requirements for the run of one bead. Raises CommandStoppedError if the bead's settings are invalid.

    With `changes_code`, a bead of the risk class `documentation` gets the default class's gates and reviews.
    """

    def __init__(self, project: RelayProject, bead: BeadRecord, *, changes_code: bool = False) -> None:
        self._project = project
        self._adapter = project.adapter
        self._metadata = _parse_metadata(bead)
        self.risk_class = self._resolve_risk_class(bead)
        self.owned_paths = self._metadata.owned_paths + get_label_values(bead, "owns")
        self.needs_approval = (
            self._metadata.approval_required or self.risk_class in project.local_config.plan_approval_risk_classes
        )
        texts = [bead.get(field) or "" for field in _SPEC_FIELDS]
        spec = [*texts, self.risk_class, self.owned_paths, self._metadata.gate_groups]
        self.spec_hash = sha256(json.dumps(spec).encode()).hexdigest()
        if changes_code and self.is_documentation:
            self.risk_class = self._match_risk_class(_DEFAULT_RISK_CLASS)
        self.review_requirements = self._adapter.risk_classes.get(self.risk_class, RiskClass())

    @property
    def is_documentation(self) -> bool:
        """Whether the risk class is `documentation`."""
        return self.risk_class.lower() == "documentation"

    @property
    def protected_paths(self) -> list[str]:
        """The patterns of the paths that a worker must not change."""
        adapter = self._adapter
        paths = [".beads", ".git", RELAY_DIRECTORY, adapter.beads.required_dir, adapter.guidance.resources_root]
        if not self._project.local_config.plugin_maintenance_mode:
            paths += [*adapter.control_plane.protected_paths, *adapter.guidance.protected_law_files]
        return list(dict.fromkeys(paths))

    def get_stage_gates(self, stage: GateStage) -> list[GateEntry]:
        """Return the gates of `stage`, without duplicates."""
        routing = self._adapter.gates.routing
        group_names = {
            "plan": routing.plan_review_default,
            "implementation": routing.implementation_by_risk.get(self.risk_class, routing.implementation_default)
            + self._metadata.gate_groups,
            "delivery": routing.delivery_by_risk.get(self.risk_class, routing.delivery_default),
            "full": routing.delivery_full,
            "person": routing.human_approval,
        }[stage]
        gates: list[GateEntry] = []
        for name in group_names:
            for gate in self.get_gate_group(name):
                if gate not in gates:
                    gates.append(gate)
        return gates

    def get_gate_group(self, name: str) -> list[GateEntry]:
        """Return the gates of the group `name`, or raise CommandStoppedError."""
        groups = self._adapter.gates.groups
        if name not in groups:
            hint = suggest_spelling(name, groups) or "Define it, or stop asking for it."
            message = f"{self._project.adapter_path} has no gate group `{name}`."
            raise CommandStoppedError(STATUS_MISCONFIGURED, message, hint)
        return groups[name]

    def get_role_providers(self, role: str) -> list[str]:
        """Return the providers that may take `role`, in the adapter's order."""
        names = self._adapter.providers.provider_order
        if role == "reviewer" and self._project.local_config.review_providers:
            names = list(self._project.local_config.review_providers)
        # An adapter calls the planner "orchestrator", and any coder may also plan.
        accepted_roles = {"planner", "orchestrator", "coder"} if role == "planner" else {role}
        return [name for name in names if accepted_roles.intersection(self._get_capability(name).roles)]

    def get_provider_timeout(self, provider: str) -> float:
        """Return the time limit of one turn, in seconds."""
        return self._get_capability(provider).timeout_ms / 1000

    def _get_capability(self, provider: str) -> Capability:
        return self._adapter.providers.capabilities.get(provider) or Capability()

    def _resolve_risk_class(self, bead: BeadRecord) -> str:
        # br's stores have no metadata, so a label can name the class too.
        values = [self._metadata.risk_class] if self._metadata.risk_class else get_label_values(bead, "risk")
        names = {value.lower() for value in values}
        if len(names) > 1:
            raise CommandStoppedError(STATUS_MISCONFIGURED, f"{bead['id']} has several `risk:` labels.", "Keep one.")
        risk_class = self._match_risk_class(names.pop() if names else _DEFAULT_RISK_CLASS)
        if risk_class not in self._adapter.risk_classes and risk_class != _DEFAULT_RISK_CLASS:
            hint = suggest_spelling(risk_class, self._adapter.risk_classes)
            raise CommandStoppedError(
                STATUS_MISCONFIGURED,
                f"{bead['id']} has the unknown risk class `{risk_class}`.",
                hint or f"Add it to `riskClasses` in {self._project.adapter_path}.",
            )
        return risk_class

    def _match_risk_class(self, lowercase_name: str) -> str:
        """Return the adapter's spelling of a risk class, or `lowercase_name` if it has no such class."""
        return next((name for name in self._adapter.risk_classes if name.lower() == lowercase_name), lowercase_name)


def is_document(path: str) -> bool:
    """Return whether `path` names documentation or an image."""
    return _DOCUMENT_PATH.fullmatch(path) is not None


def get_label_values(bead: BeadRecord, prefix: str) -> list[str]:
    """Return the values of the bead's `PREFIX:VALUE` labels. The prefix matches in any letter case."""
    labels = (label.partition(":") for label in bead.get("labels") or ())
    return [value.strip() for name, _, value in labels if name.strip().lower() == prefix and value.strip()]


def _parse_metadata(bead: BeadRecord) -> _RelayMetadata:
    metadata = bead.get("metadata")
    try:
        return msgspec.convert(metadata.get("agentRelay", {}) if isinstance(metadata, dict) else {}, _RelayMetadata)
    except msgspec.ValidationError as error:
        message = f"{bead['id']}: `metadata.agentRelay`: {error}."
        raise CommandStoppedError(STATUS_MISCONFIGURED, message, "Correct it.") from None
