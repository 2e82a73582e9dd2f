"""Public API of `allbeads-postmaster`: the only module that other plugins may import."""

lazy from allbeads_postmaster.bead_leases import (
    ACTIVE_LEASE_STATES,
    LEASE_FREE,
    LEASE_LANDED,
    LEASE_RUNNING,
    LEASE_STARTING,
    RESUME_ORDER,
    Lease,
    LeaseHolder,
    LeaseLostError,
    acknowledge_lease_order,
    acquire_lease,
    find_lease,
    find_lease_conflict,
    force_release_lease,
    is_swarm_paused,
    list_leases,
    mark_lease_delivered,
    mark_lease_landed,
    release_lease,
    renew_lease,
    report_lease_state,
    set_lease_order,
    set_swarm_paused,
    suspend_lease,
)
lazy from allbeads_postmaster.caller_session import (
    BROADCAST_NAME,
    HUMAN_ADDRESS,
    CallerSession,
    ForbiddenError,
    Principal,
)
lazy from allbeads_postmaster.direct import run_operation
lazy from allbeads_postmaster.leases import BaseLease, LeaseTable
lazy from allbeads_postmaster.limits import MAX_WAIT_SECONDS, validate_duration, validate_text
lazy from allbeads_postmaster.lock_operations import break_locks, list_locks, release_locks
lazy from allbeads_postmaster.locks.patterns import patterns_overlap
lazy from allbeads_postmaster.machine import get_machine_name, is_context_shared
lazy from allbeads_postmaster.mail.delivery import (
    build_thread_prefix,
    deliver_message,
    get_message,
    load_open_requests,
    record_agent_activity,
    update_receipt,
)
lazy from allbeads_postmaster.mail.mailboxes import get_thread, list_inbox, mark_message
lazy from allbeads_postmaster.mail.outbox import reply_to_message, send_message
lazy from allbeads_postmaster.mail.requests import decide_request, list_requests
lazy from allbeads_postmaster.mcp.caller import McpCaller
lazy from allbeads_postmaster.mcp.plugin_tools import adapt_plugin_tool, collect_plugin_tools
lazy from allbeads_postmaster.mcp.server import BUILTIN_MCP_TOOLS, create_mcp_server
lazy from allbeads_postmaster.mcp.tool import McpTool
lazy from allbeads_postmaster.records import (
    Lock,
    Message,
    MessageOptions,
    RequestDecision,
    StoredMessage,
)
lazy from allbeads_postmaster.runs import get_run_address
lazy from allbeads_postmaster.server.exchange import (
    DEFAULT_RESPONSE_HEADERS,
    HttpExchange,
    create_loopback_app,
    get_bearer_token,
    require_method,
)
lazy from allbeads_postmaster.server.foreground import parse_port, run_in_foreground
lazy from allbeads_postmaster.server.http import create_http_handler
lazy from allbeads_postmaster.server.listeners import accept_connections, open_loopback_listener, open_unix_listener
lazy from allbeads_postmaster.server.mcp_socket import serve_mcp_connection
lazy from allbeads_postmaster.server.rpc import decode_request, validate_call_arguments
lazy from allbeads_postmaster.server.serving import AlreadyServingError, serve
lazy from allbeads_postmaster.server.tokens import UnauthorizedError
lazy from allbeads_postmaster.session_cache import AccessScope, SessionCache
lazy from allbeads_postmaster.storage.batching import AsyncOperationRunner, open_operation_runner
lazy from allbeads_postmaster.storage.pool import MailStorePool
lazy from allbeads_postmaster.storage.seal import SEAL_KEY
lazy from allbeads_postmaster.storage.steps import OperationSteps, WaitStep, read_transaction, write_transaction
lazy from allbeads_postmaster.storage.transactions import (
    REVISION_KEY,
    KeyValueTransaction,
    build_sequence_key,
    format_timestamp,
)

__all__ = [
    "ACTIVE_LEASE_STATES",
    "BROADCAST_NAME",
    "BUILTIN_MCP_TOOLS",
    "DEFAULT_RESPONSE_HEADERS",
    "HUMAN_ADDRESS",
    "LEASE_FREE",
    "LEASE_LANDED",
    "LEASE_RUNNING",
    "LEASE_STARTING",
    "MAX_WAIT_SECONDS",
    "RESUME_ORDER",
    "REVISION_KEY",
    "SEAL_KEY",
    "AccessScope",
    "AlreadyServingError",
    "AsyncOperationRunner",
    "BaseLease",
    "CallerSession",
    "ForbiddenError",
    "HttpExchange",
    "KeyValueTransaction",
    "Lease",
    "LeaseHolder",
    "LeaseLostError",
    "LeaseTable",
    "Lock",
    "MailStorePool",
    "McpCaller",
    "McpTool",
    "Message",
    "MessageOptions",
    "OperationSteps",
    "Principal",
    "RequestDecision",
    "SessionCache",
    "StoredMessage",
    "UnauthorizedError",
    "WaitStep",
    "accept_connections",
    "acknowledge_lease_order",
    "acquire_lease",
    "adapt_plugin_tool",
    "break_locks",
    "build_sequence_key",
    "build_thread_prefix",
    "collect_plugin_tools",
    "create_http_handler",
    "create_loopback_app",
    "create_mcp_server",
    "decide_request",
    "decode_request",
    "deliver_message",
    "find_lease",
    "find_lease_conflict",
    "force_release_lease",
    "format_timestamp",
    "get_bearer_token",
    "get_machine_name",
    "get_message",
    "get_run_address",
    "get_thread",
    "is_context_shared",
    "is_swarm_paused",
    "list_inbox",
    "list_leases",
    "list_locks",
    "list_requests",
    "load_open_requests",
    "mark_lease_delivered",
    "mark_lease_landed",
    "mark_message",
    "open_loopback_listener",
    "open_operation_runner",
    "open_unix_listener",
    "parse_port",
    "patterns_overlap",
    "read_transaction",
    "record_agent_activity",
    "release_lease",
    "release_locks",
    "renew_lease",
    "reply_to_message",
    "report_lease_state",
    "require_method",
    "run_in_foreground",
    "run_operation",
    "send_message",
    "serve",
    "serve_mcp_connection",
    "set_lease_order",
    "set_swarm_paused",
    "suspend_lease",
    "update_receipt",
    "validate_call_arguments",
    "validate_duration",
    "validate_text",
    "write_transaction",
]
