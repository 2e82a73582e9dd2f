"""Public API of `allbeads-agents`: the only module that other plugins may import."""

lazy from allbeads_agents.exit_statuses import (
    EXIT_CODES,
    STATUS_HUMAN_REQUIRED,
    STATUS_MISCONFIGURED,
    STATUS_NO_PROVIDER,
    STATUS_SUCCESS,
    STATUS_UNRECOVERABLE,
    CommandStoppedError,
)
lazy from allbeads_agents.project.adapter import (
    AdapterSection,
    Capability,
    ProvidersConfig,
    convert_document,
    read_json,
)
lazy from allbeads_agents.project.checkout import (
    ADAPTER_FILE,
    INSTRUCTION_FILES,
    RELAY_DIRECTORY,
    check_checkout,
    is_inside,
    require_project_path,
)
lazy from allbeads_agents.prompts import build_bead_prompt_data, build_framed_prompt, get_origin_marker, truncate_text
lazy from allbeads_agents.selection import get_rig_provider_names, select_usable_providers
lazy from allbeads_agents.turn import (
    AgentTurn,
    TurnObserver,
    describe_failure,
    format_failure_reasons,
    run_agent_turn,
    run_with_failover,
)
lazy from allbeads_agents.worker.server import release_agent_locks
lazy from allbeads_agents.worker.tools import ProposedBead
lazy from allbeads_agents.workplace import SandboxedWorkplace, create_workplace, load_configured_sandbox

__all__ = [
    "ADAPTER_FILE",
    "EXIT_CODES",
    "INSTRUCTION_FILES",
    "RELAY_DIRECTORY",
    "STATUS_HUMAN_REQUIRED",
    "STATUS_MISCONFIGURED",
    "STATUS_NO_PROVIDER",
    "STATUS_SUCCESS",
    "STATUS_UNRECOVERABLE",
    "AdapterSection",
    "AgentTurn",
    "Capability",
    "CommandStoppedError",
    "ProposedBead",
    "ProvidersConfig",
    "SandboxedWorkplace",
    "TurnObserver",
    "build_bead_prompt_data",
    "build_framed_prompt",
    "check_checkout",
    "convert_document",
    "create_workplace",
    "describe_failure",
    "format_failure_reasons",
    "get_origin_marker",
    "get_rig_provider_names",
    "is_inside",
    "load_configured_sandbox",
    "read_json",
    "release_agent_locks",
    "require_project_path",
    "run_agent_turn",
    "run_with_failover",
    "select_usable_providers",
    "truncate_text",
]
