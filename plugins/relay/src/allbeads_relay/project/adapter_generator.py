"""`ab relay init`: generates a project's first adapter from the files in it."""

import os
import re
from collections.abc import Sequence
from itertools import islice

import msgspec

from allbeads.errors import AbError, UsageError
from allbeads.files import replace_file
from allbeads.host import Host
from allbeads.identity import environment
from allbeads.model import Rig
from allbeads_agents.api import (
    ADAPTER_FILE,
    INSTRUCTION_FILES,
    STATUS_MISCONFIGURED,
    Capability,
    CommandStoppedError,
    ProvidersConfig,
    check_checkout,
    require_project_path,
)
from allbeads_federation.api import Caller, get_remote_name
from allbeads_relay.git.runner import HardenedGit, split_paths
from allbeads_relay.project import store
from allbeads_relay.project.adapter import (
    Adapter,
    BeadsConfig,
    ControlPlaneConfig,
    GateRouting,
    GatesConfig,
    GuidanceConfig,
    RepositoryConfig,
    RiskClass,
)
from allbeads_relay.project.checkout import create_file, is_visible_rig, resolve_project_rig
from allbeads_relay.project.detection.build_tools import detect_foundry, detect_go, detect_make, detect_rust
from allbeads_relay.project.detection.node import detect_node
from allbeads_relay.project.detection.project_scan import VENDORED_DIRECTORIES, ProjectScan
from allbeads_relay.project.detection.python import detect_python
from allbeads_relay.project.diagnostics import find_command_problems
from allbeads_relay.project.provider_selection import ProviderSelection, select_initial_providers
from allbeads_relay.project.results import InitResult, build_project_result

_SETUP_SCRIPT = "scripts/dev/worktree-setup.sh"
_CONTROL_PLANE_PATHS = (".beads", ".agents", ".claude", ".codex", ".opencode", ".github/workflows")
_MAX_WALKED_FILES = 100_000


def init_project(
    host: Host,
    caller: Caller,
    *,
    name: str | None = None,
    base_branch: str | None = None,
    providers: Sequence[str] | None = None,
    force: bool = False,
) -> InitResult:
    """Write the project's adapter, and add the memory that it requires. With `force`, back up an existing adapter."""
    rig = resolve_project_rig(host, caller)
    check_checkout(host, rig)
    path = require_project_path(rig.path, ADAPTER_FILE)
    if os.path.lexists(path) and not force:
        raise CommandStoppedError(
            STATUS_MISCONFIGURED, f"{path} already exists.", "Edit it, or replace it with --force."
        )
    if name is not None and not re.fullmatch("[a-z0-9-]+", name):
        raise UsageError(f"`{name}` can't be an adapter's name.", "Use lowercase letters, digits and hyphens.")
    git = HardenedGit(host, rig) if os.path.exists(os.path.join(rig.path, ".git")) else None
    scan = _scan_project(host, rig, git)
    selection = select_initial_providers(host, rig, providers)
    repository = _build_repository_config(scan, git, base_branch)
    slug = name or re.sub("[^a-z0-9]+", "-", rig.name.lower()).strip("-") or "project"
    adapter = _build_adapter(scan, slug, repository, selection)
    backup_path = _write_adapter(rig.path, adapter)
    notes = [*selection.notes, *scan.notes, *find_command_problems(host, rig, adapter)]
    if not scan.gates:
        notes.append("No tests were found, so no command checks a change. Add some under `gates`.")
    notes.append("Risk classes such as money-path and shared-infrastructure are yours to add.")
    if backup_path:
        notes.append(f"The old adapter is kept as {backup_path}.")
    memory_status = _seed_memory(host, rig, notes)
    return {
        **build_project_result(rig, "project", path),
        "name": adapter.name,
        "detected": list(dict.fromkeys(scan.toolchains)),
        "baseBranch": repository.base_branch,
        "worktreeSetupCommand": repository.worktree_setup_command,
        "gates": msgspec.to_builtins([gate for gates in scan.gates.values() for gate in gates]),
        "providers": selection.names,
        "reviewVendors": selection.review_vendor_count,
        "memory": memory_status,
        "backup": backup_path,
        "notes": notes,
    }


def _scan_project(host: Host, rig: Rig, git: HardenedGit | None) -> ProjectScan:
    paths = split_paths(git.get_output("ls-files", "-z", "-co", "--exclude-standard")) if git else _walk_files(rig.path)
    # A name that is not UTF-8 cannot be written to an adapter.
    scan = ProjectScan(rig.path, [path for path in paths if path.isprintable()], environment(host, rig.context))
    for detect in (detect_make, detect_node, detect_python, detect_go, detect_rust, detect_foundry):
        detect(scan)
    return scan


def _walk_files(root: str) -> list[str]:
    paths: list[str] = []
    for directory, subdirectories, names in islice(os.walk(root), _MAX_WALKED_FILES):
        subdirectories[:] = [
            name for name in subdirectories if name not in VENDORED_DIRECTORIES and not name.startswith(".")
        ]
        paths += [os.path.relpath(os.path.join(directory, name), root) for name in names]
    return paths[:_MAX_WALKED_FILES]


def _build_repository_config(scan: ProjectScan, git: HardenedGit | None, branch: str | None) -> RepositoryConfig:
    if git is None:
        branch = branch or "main"
        scan.notes.append("This is not a git repository yet. Run `git init -b main`, and commit.")
    else:
        branch = branch or _detect_base_branch(git)
        try:
            git.resolve_base_tip(branch, fetch=False)
        except CommandStoppedError as error:
            scan.notes.append(f"{error.message} {error.hint}")
    command = scan.build_install_command()
    if scan.has_file(".", _SETUP_SCRIPT):
        is_executable = os.access(os.path.join(scan.root, _SETUP_SCRIPT), os.X_OK)
        command = [_SETUP_SCRIPT] if is_executable else ["bash", _SETUP_SCRIPT]
    try:
        return msgspec.convert({"baseBranch": branch, "worktreeSetupCommand": command}, RepositoryConfig)
    except msgspec.ValidationError:
        raise UsageError(f"`{branch}` can't be a base branch.", "Name one with --base-branch.") from None


def _detect_base_branch(git: HardenedGit) -> str:
    """Return the remote's default branch, else one with a conventional name, else the one that is checked out."""
    if remote := get_remote_name(git.rig.path):
        prefix = f"refs/remotes/{remote}/"
        if default_ref := git.run("symbolic-ref", "-q", f"{prefix}HEAD").text:
            return default_ref.removeprefix(prefix)
    for name in ("main", "master", "trunk"):
        if git.resolve_commit(f"refs/heads/{name}"):
            return name
    return git.run("symbolic-ref", "-q", "--short", "HEAD").text or "main"


def _build_adapter(scan: ProjectScan, name: str, repository: RepositoryConfig, selection: ProviderSelection) -> Adapter:
    def filter_existing(*paths: str) -> list[str]:
        return [path for path in paths if os.path.exists(os.path.join(scan.root, path))]

    vendor_count = selection.review_vendor_count
    risk_classes = {"documentation": RiskClass(review_vendors=1), "normal-code": RiskClass(review_vendors=vendor_count)}
    if "solidity" in scan.gates:
        risk_classes["solidity-core"] = RiskClass(
            review_vendors=vendor_count, strong_reviewers_only=selection.has_strong_reviewers
        )
    architecture_roots = filter_existing("docs/architecture", "docs/adr")
    templates = filter_existing(".github/pull_request_template.md", ".github/PULL_REQUEST_TEMPLATE.md")
    return Adapter(
        name=name,
        version=1,
        repository=repository,
        beads=BeadsConfig(memory_key=store.MEMORY_KEY),
        guidance=GuidanceConfig(
            required_files=filter_existing("AGENTS.md", "STATE.md"),
            protected_law_files=[*INSTRUCTION_FILES, "STATE.md"],
            architecture_roots=architecture_roots,
            pr_template=templates[0] if templates else "",
        ),
        gates=GatesConfig(
            routing=_build_routing(scan), groups={str(group): gates for group, gates in scan.gates.items()}
        ),
        control_plane=ControlPlaneConfig(
            protected_paths=[*_CONTROL_PLANE_PATHS, *architecture_roots, *filter_existing(_SETUP_SCRIPT)]
        ),
        providers=ProvidersConfig(
            provider_order=selection.names, capabilities=dict.fromkeys(selection.names, Capability())
        ),
        risk_classes=risk_classes,
        human_only_actions=["merge", "deployment", "destructive-cleanup", "access-control-change"],
    )


def _build_routing(scan: ProjectScan) -> GateRouting:
    tests = ["tests"] if "tests" in scan.gates else []
    checks = ["checks"] if "checks" in scan.gates else []
    solidity = ["solidity"] if "solidity" in scan.gates else []
    routing = GateRouting(
        implementation_default=tests or solidity,
        implementation_by_risk={"documentation": []},
        delivery_default=checks + (tests or solidity),
        delivery_by_risk={"documentation": checks},
        delivery_full=checks + tests + solidity,
    )
    if solidity:
        routing.implementation_by_risk["solidity-core"] = tests + solidity
        routing.delivery_by_risk["solidity-core"] = routing.delivery_full
    return routing


def _write_adapter(root: str, adapter: Adapter) -> str | None:
    """Write `adapter`, and return the path to which an existing one was moved."""
    text = msgspec.json.format(msgspec.json.encode(adapter)).decode() + "\n"
    if create_file(root, ADAPTER_FILE, text):
        return None
    path = os.path.join(root, ADAPTER_FILE)
    number = 1
    while os.path.lexists(backup_path := f"{path}.{number}.bak"):
        number += 1
    os.rename(path, backup_path)
    replace_file(path, text.encode(), mode=0o666)
    return backup_path


def _seed_memory(host: Host, rig: Rig, notes: list[str]) -> str:
    """Like `store.seed_memory`, but explain in `notes` why the memory is missing."""
    try:
        if store.find_store_directory(host, rig) is None:
            notes.append(f"There is no Beads store. {store.build_init_hint(rig)}")
        elif not is_visible_rig(host, rig):
            notes.append(store.describe_unregistered_rig(rig))
        else:
            return store.seed_memory(host, rig)
    except AbError as error:
        notes.append(f"{error.message} {error.hint}")
    notes.append(f"`ab relay setup` then adds the required memory, as would: {store.SEED_COMMAND}")
    return "missing"
