"""Public API of `allbeads-mirror`: the only module that other plugins may import."""

lazy from allbeads_mirror.commands import commands_for
lazy from allbeads_mirror.operations import status
lazy from allbeads_mirror.results import SyncResult, build_sync_result
lazy from allbeads_mirror.settings import MirrorTable
lazy from allbeads_mirror.setup import check_for, probe_source
lazy from allbeads_mirror.signatures import is_signed
lazy from allbeads_mirror.sources import load_sources
lazy from allbeads_mirror.web import TrackerHttpClient, open_client

__all__ = [
    "MirrorTable",
    "SyncResult",
    "TrackerHttpClient",
    "build_sync_result",
    "check_for",
    "commands_for",
    "is_signed",
    "load_sources",
    "open_client",
    "probe_source",
    "status",
]
