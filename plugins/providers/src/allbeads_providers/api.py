"""Public API of `allbeads-providers`: the only module that other plugins may import."""

lazy from allbeads_providers.accounts import Account, get_context_settings, is_provider_allowed, read_account
lazy from allbeads_providers.limits import ProviderLimit, read_provider_limit, record_provider_limit
lazy from allbeads_providers.registry import explain_missing_provider, load_installed_providers
lazy from allbeads_providers.running.agent import MCP_SERVER, Agent, Start, build_crash_outcome, build_mcp_config
lazy from allbeads_providers.running.reports import parse_agent_report, parse_trailing_object
lazy from allbeads_providers.running.session_logs import SessionLogReader
lazy from allbeads_providers.running.transcript import Transcript, failure_of_status
lazy from allbeads_providers.running.usage import DeltaCounter, get_token_counts

__all__ = [
    "MCP_SERVER",
    "Account",
    "Agent",
    "DeltaCounter",
    "ProviderLimit",
    "SessionLogReader",
    "Start",
    "Transcript",
    "build_crash_outcome",
    "build_mcp_config",
    "explain_missing_provider",
    "failure_of_status",
    "get_context_settings",
    "get_token_counts",
    "is_provider_allowed",
    "load_installed_providers",
    "parse_agent_report",
    "parse_trailing_object",
    "read_account",
    "read_provider_limit",
    "record_provider_limit",
]
