"""The schema of `adapter.json`: a project's gates, protected paths and risk classes, in Agent Relay's format."""

# ruff: noqa: RUF012  # msgspec copies an empty default for each instance

from typing import Annotated, Literal

from msgspec import UNSET, Meta, Struct, UnsetType, field

from allbeads_agents.api import AdapterSection, ProvidersConfig

_Argv = Annotated[list[str], Meta(min_length=1)]
_Path = Annotated[str, Meta(pattern=r"\A[^\r\n]+\Z")]


class RepositoryConfig(AdapterSection):
    """The `repository` section."""

    base_branch: Annotated[str, Meta(pattern=r"\A\w[\w./+@#-]*\Z")]
    kind: Literal["git"] = "git"
    worktree_setup_command: list[str] = []


class BeadsConfig(AdapterSection):
    """The `beads` section."""

    required_dir: _Path = ".beads"
    memory_key: str = ""
    tracked: bool = True


class GuidanceConfig(AdapterSection):
    """The `guidance` section."""

    required_files: list[str] = []
    protected_law_files: list[str] = []
    architecture_roots: list[str] = []
    pr_template: str | None = None
    no_attribution: bool = True
    resources_root: _Path = ".resources"


class GateRouting(AdapterSection):
    """The `gates.routing` section: the gate groups of each stage."""

    plan_review_default: list[str] = []
    implementation_default: list[str] = []
    implementation_by_risk: dict[str, list[str]] = {}
    delivery_default: list[str] = []
    delivery_by_risk: dict[str, list[str]] = {}
    delivery_full: list[str] = []
    human_approval: list[str] = []

    def list_group_names(self) -> list[str]:
        """Return every group that some route names."""
        routes = [
            self.plan_review_default,
            self.implementation_default,
            *self.implementation_by_risk.values(),
            self.delivery_default,
            *self.delivery_by_risk.values(),
            self.delivery_full,
            self.human_approval,
        ]
        return list(dict.fromkeys(name for route in routes for name in route))


class GateEntry(AdapterSection, omit_defaults=True):
    """A gate: a command, or with `human_only` a check by the user."""

    name: str
    command: _Argv | None = None
    cwd: str = "."
    human_only: bool = False
    reason: str = ""


class GatesConfig(AdapterSection):
    """The `gates` section."""

    routing: GateRouting
    groups: dict[str, list[GateEntry]]


class ControlPlaneConfig(AdapterSection):
    """The `controlPlane` section."""

    protected_paths: list[str]


class RiskClass(AdapterSection):
    """The review requirements of one entry of `riskClasses`."""

    review_vendors: Annotated[int, Meta(ge=0)] = 2
    strong_reviewers_only: bool = False


class Adapter(AdapterSection):
    """The whole file."""

    name: Annotated[str, Meta(pattern="^[a-z0-9-]+$")]
    version: int
    repository: RepositoryConfig
    beads: BeadsConfig
    guidance: GuidanceConfig
    gates: GatesConfig
    control_plane: ControlPlaneConfig
    providers: ProvidersConfig
    risk_classes: dict[str, RiskClass]
    human_only_actions: list[str]
    schema: str | UnsetType = field(default=UNSET, name="$schema")


class LocalConfig(Struct, rename="camel"):
    """The uncommitted `config.json` beside the adapter. Keys that only Agent Relay reads are ignored."""

    worktree_root: str | None = None
    correction_limit: Annotated[int, Meta(ge=0, le=20)] = 2
    plan_approval_risk_classes: list[str] = field(
        default_factory=lambda: ["money-path", "solidity-core", "shared-infrastructure"]
    )
    review_providers: list[str] | dict[str, object] = []
    plugin_maintenance_mode: bool = False
