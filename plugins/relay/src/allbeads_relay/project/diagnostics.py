"""`ab relay doctor`: finds whatever would stop a run, without starting one or changing the project."""

import os
import shutil
from collections.abc import Iterator, Sequence

from allbeads.errors import AbError, suggest_spelling
from allbeads.hooks import Hooks
from allbeads.host import Host
from allbeads.identity import environment
from allbeads.model import Rig
from allbeads_agents.api import (
    INSTRUCTION_FILES,
    STATUS_MISCONFIGURED,
    STATUS_NO_PROVIDER,
    STATUS_SUCCESS,
    load_configured_sandbox,
    require_project_path,
    select_usable_providers,
)
from allbeads_federation.api import Caller
from allbeads_relay.git.runner import HardenedGit
from allbeads_relay.project import store
from allbeads_relay.project.adapter import Adapter
from allbeads_relay.project.checkout import is_visible_rig, resolve_project_rig
from allbeads_relay.project.loader import AdapterSelection, RelayProject, read_project
from allbeads_relay.project.policy import RunPolicy
from allbeads_relay.project.results import CheckResult, CheckStatus, DoctorResult, build_project_result

type _Findings = Iterator[tuple[CheckStatus, str]]


def diagnose_project(host: Host, caller: Caller, adapter_selection: AdapterSelection) -> DoctorResult:
    """Run every check on the project. A check that raises is reported as failed."""
    project = read_project(host, resolve_project_rig(host, caller), adapter_selection)
    rig = project.rig
    adapter = project.adapter
    findings_by_check = {
        "adapter": _check_adapter(project),
        "repository": _check_repository(host, project),
        "store": _check_store(host, project),
        "guidance": _check_guidance(project),
        "resources": _check_resources(host, project),
        "commands": _check_commands(host, project),
        "plugins": _check_guards(host),
        "sandbox": _check_sandbox(host),
        "providers": _check_providers(host, project),
    }
    checks: list[CheckResult] = []
    for name, findings in findings_by_check.items():
        try:
            for status, detail in findings:
                checks.append({"name": name, "status": status, "detail": detail})
        except AbError as error:
            checks.append({"name": name, "status": "failed", "detail": f"{error.message} {error.hint}".strip()})
    store_directory = store.get_required_directory(host, rig, adapter)
    return {
        **build_project_result(rig, project.adapter_source, project.adapter_path),
        "status": _get_overall_status(checks),
        "beadsDir": store_directory,
        "beadsTracked": adapter.beads.tracked,
        "beadsStorePresent": os.path.isdir(store_directory),
        "resourcesRoot": os.path.join(rig.path, adapter.guidance.resources_root),
        "resourcesIgnored": any(check["name"] == "resources" and check["status"] == "ok" for check in checks),
        "instructionFiles": _find_instruction_files(rig),
        "checks": checks,
    }


def find_command_problems(host: Host, rig: Rig, adapter: Adapter) -> list[str]:
    """Return a message for the setup command and for each gate that could not start."""
    search_path = environment(host, rig.context).get("PATH")
    setup_command = adapter.repository.worktree_setup_command
    gates = [gate for group in adapter.gates.groups.values() for gate in group if not gate.human_only]
    problems = [f"The gate `{gate.name}` has no command, and is not `humanOnly`." for gate in gates if not gate.command]

    def check_command(label: str, argv: Sequence[str], cwd: str, *, check_files: bool) -> None:
        program = argv[0]
        if "/" not in program and not shutil.which(program, path=search_path):
            problems.append(f"{label} needs {program}, which is not installed.")
        elif check_files and not os.path.isdir(os.path.join(rig.path, cwd)):
            problems.append(f"{label} runs in {cwd}, which does not exist.")
        elif check_files and "/" in program and not shutil.which(os.path.join(rig.path, cwd, program)):
            problems.append(f"{label} needs {program}, which is missing or not executable.")

    if setup_command:
        check_command("`worktreeSetupCommand`", setup_command, ".", check_files=True)
    for gate in gates:
        if gate.command:
            # The setup command may create a gate's files, such as a virtual environment.
            check_command(f"The gate `{gate.name}`", gate.command, gate.cwd, check_files=not setup_command)
    return problems


def _get_overall_status(checks: Sequence[CheckResult]) -> str:
    failed_names = {check["name"] for check in checks if check["status"] == "failed"}
    if not failed_names:
        return STATUS_SUCCESS
    return STATUS_NO_PROVIDER if failed_names == {"providers"} else STATUS_MISCONFIGURED


def _find_instruction_files(rig: Rig) -> dict[str, bool]:
    return {name: os.path.isfile(os.path.join(rig.path, name)) for name in INSTRUCTION_FILES}


def _check_adapter(project: RelayProject) -> _Findings:
    adapter = project.adapter
    yield "ok", f"{project.adapter_path} ({project.adapter_source})"
    for risk_class in adapter.gates.routing.implementation_by_risk | adapter.gates.routing.delivery_by_risk:
        if risk_class not in adapter.risk_classes:
            hint = suggest_spelling(risk_class, adapter.risk_classes)
            yield "warning", f"`gates.routing` names `{risk_class}`, which is not in `riskClasses`. {hint}".strip()
    if project.local_config.plugin_maintenance_mode:
        yield "warning", "`pluginMaintenanceMode` is on, so workers may change the protected paths."


def _check_repository(host: Host, project: RelayProject) -> _Findings:
    branch = project.adapter.repository.base_branch
    tip = HardenedGit(host, project.rig).resolve_base_tip(branch, fetch=False)
    yield "ok", f"Runs start from `{branch}`, now at {tip[:8]}."


def _check_store(host: Host, project: RelayProject) -> _Findings:
    rig = project.rig
    key = project.adapter.beads.memory_key
    store.check_store(host, rig, project.adapter)
    if not is_visible_rig(host, rig):
        yield "failed", store.describe_unregistered_rig(rig)
    elif key and not store.has_memory(host, rig, key):
        command = "ab relay setup" if key == store.MEMORY_KEY else f'ab remember "TEXT" --key {key} --rig {rig.name}'
        yield "failed", f"The required memory key `{key}` is missing. Run `{command}`."
    else:
        yield "ok", str(store.find_store_directory(host, rig))


def _check_guidance(project: RelayProject) -> _Findings:
    for name in project.adapter.guidance.required_files:
        if not os.path.exists(os.path.join(project.rig.path, name)):
            yield "failed", f"{name} does not exist. Write it, or remove it from `guidance.requiredFiles`."
    if missing_names := [name for name, exists in _find_instruction_files(project.rig).items() if not exists]:
        yield "warning", f"Missing: {', '.join(missing_names)}. Run `ab relay setup`."
    else:
        yield "ok", ", ".join(INSTRUCTION_FILES)


def _check_resources(host: Host, project: RelayProject) -> _Findings:
    directory = project.adapter.guidance.resources_root
    require_project_path(project.rig.path, directory)
    git = HardenedGit(host, project.rig)
    if git.run("ls-files", "--", directory).out:
        yield "warning", f"Git tracks files in {directory}. Untrack them with `git rm -r --cached`."
    elif git.run("check-ignore", "-q", f"./{directory}/").code:
        yield "warning", f"Git does not ignore {directory}. Run `ab relay setup`."
    else:
        yield "ok", f"Git ignores {directory}."


def _check_commands(host: Host, project: RelayProject) -> _Findings:
    if problems := find_command_problems(host, project.rig, project.adapter):
        for problem in problems:
            yield "failed", problem
    elif not project.adapter.gates.routing.list_group_names():
        yield "warning", "No command checks a change. Add some under `gates`."
    else:
        yield "ok", "The programs of the setup command and the gates are installed."


def _check_guards(host: Host) -> _Findings:
    _, gate_failures = host.plugins.call_all(Hooks.ab_gates, host=host)
    _, overseer_failures = host.plugins.call_all(Hooks.ab_overseers, host=host)
    errors = [*gate_failures.values(), *overseer_failures.values()]
    # A plugin repeats its error for each of its entry points.
    for detail in dict.fromkeys(f"{error.message} {error.hint}".strip() for error in errors):
        yield "failed", detail


def _check_sandbox(host: Host) -> _Findings:
    sandbox = load_configured_sandbox(host)
    if sandbox.isolates:
        yield "ok", sandbox.name
    else:
        yield "warning", "Your config turns the sandbox off."


def _check_providers(host: Host, project: RelayProject) -> _Findings:
    policy = RunPolicy(project, {"id": ""})  # the policy of a bead with no labels or metadata
    context = project.rig.context
    coders, coder_reasons = select_usable_providers(host, context, policy.get_role_providers("coder"))
    reviewers, reviewer_reasons = select_usable_providers(
        host, context, policy.get_role_providers("reviewer"), role="reviewer"
    )
    for name, reason in (coder_reasons | reviewer_reasons).items():
        yield "warning", f"{name}: {reason.rstrip('.')}."
    if coders:
        yield "ok", f"Coders: {', '.join(provider.name for provider in coders)}"
    else:
        yield "failed", "No provider can be the coder."
    for name, risk in {policy.risk_class: policy.review_requirements, **project.adapter.risk_classes}.items():
        is_default = name == policy.risk_class
        vendors = {provider.vendor for provider in reviewers if provider.is_strong or not risk.strong_reviewers_only}
        if len(vendors) < risk.review_vendors:
            detail = f"`{name}` needs reviews by {risk.review_vendors} vendor(s), and {len(vendors)} can give one."
            yield ("failed" if is_default else "warning"), detail
        elif is_default and risk.review_vendors < 2 <= len(vendors):
            yield "warning", f"Two vendors could review `{name}`. Raise its `reviewVendors`."
