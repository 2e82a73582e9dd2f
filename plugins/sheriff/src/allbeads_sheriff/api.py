"""Public API of `allbeads-sheriff`: the only module that other plugins may import."""

lazy from allbeads_sheriff.daemon.control import StartResult, StopResult, start_daemon, stop_daemon
lazy from allbeads_sheriff.daemon.state_files import LogEntry, read_log
lazy from allbeads_sheriff.daemon.status import SheriffStatus, get_status
lazy from allbeads_sheriff.manual_sync import RigSyncResult, sync_rigs
lazy from allbeads_sheriff.single_cycle import SingleCycleResult, run_cycle_once

__all__ = [
    "LogEntry",
    "RigSyncResult",
    "SheriffStatus",
    "SingleCycleResult",
    "StartResult",
    "StopResult",
    "get_status",
    "read_log",
    "run_cycle_once",
    "start_daemon",
    "stop_daemon",
    "sync_rigs",
]
