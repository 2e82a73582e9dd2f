"""The results of the project commands. Their keys are Agent Relay's."""

from typing import Literal, TypedDict

from allbeads.model import Rig
from allbeads_agents.api import STATUS_SUCCESS

type CheckStatus = Literal["ok", "warning", "failed"]
type BundleAction = Literal["written", "updated", "current", "kept", "skipped"]


class ProjectResult(TypedDict):
    """The fields that all relay results share, and the adapter in use."""

    status: str
    phase: None
    branch: None
    worktree: None
    rig: str
    projectRoot: str
    adapterSource: str
    adapterPath: str


class GateSummary(TypedDict, total=False):
    """A gate as it is written to an adapter. `cwd` is omitted for the project's root."""

    name: str
    command: list[str]
    cwd: str


class InitResult(ProjectResult):
    """The result of `ab relay init`."""

    name: str
    detected: list[str]
    baseBranch: str
    worktreeSetupCommand: list[str]
    gates: list[GateSummary]
    providers: list[str]
    reviewVendors: int
    memory: str
    backup: str | None
    notes: list[str]


class BundleResult(TypedDict):
    """What was done with one role bundle."""

    provider: str
    role: str
    path: str
    action: BundleAction


class SetupResult(ProjectResult):
    """The result of `ab relay setup`."""

    roleBundles: list[BundleResult]
    resourcesRoot: str
    written: list[str]
    excluded: list[str]
    notes: list[str]


class SyncResult(ProjectResult):
    """The result of `ab relay sync-adapters`."""

    roleBundles: list[BundleResult]
    bundledAdapters: list[str]


class CheckResult(TypedDict):
    """One finding of `ab relay doctor`."""

    name: str
    status: CheckStatus
    detail: str


class DoctorResult(ProjectResult):
    """The result of `ab relay doctor`."""

    beadsDir: str
    beadsTracked: bool
    beadsStorePresent: bool
    resourcesRoot: str
    resourcesIgnored: bool
    instructionFiles: dict[str, bool]
    checks: list[CheckResult]


def build_project_result(rig: Rig, adapter_source: str, adapter_path: str) -> ProjectResult:
    """Return the common fields of a successful project command."""
    return {
        "status": STATUS_SUCCESS,
        "phase": None,
        "branch": None,
        "worktree": None,
        "rig": rig.name,
        "projectRoot": rig.path,
        "adapterSource": adapter_source,
        "adapterPath": adapter_path,
    }
