"""Detection of a store's layout: by its database directories, then by its metadata, then by its JSONL rows."""

import os
from typing import Literal

from allbeads_storage.beads_directory import BeadsDirectory

type Layout = Literal["jsonl", "sqlite", "br", "dolt-embedded", "dolt-server", "dolt-early", "dolt-clone"]
_BACKEND_KEYS = ("dolt_mode", "backend", "database")


def detect_layout(beads_directory: BeadsDirectory) -> Layout:
    """Return the layout. "dolt-clone" is a clone of a Dolt project that has no database yet."""
    metadata = beads_directory.metadata
    entry_names = beads_directory.entry_names
    mode, backend, database = (str(metadata.get(key, "")).strip().lower() for key in _BACKEND_KEYS)
    declares_dolt = bool(mode) or "dolt" in (backend, database)
    if ".br_history" in entry_names and not declares_dolt:
        return "br"  # a migration to br leaves Dolt's directories behind
    if mode in ("server", "proxied-server"):
        return "dolt-server"
    if "embeddeddolt" in entry_names:
        return "dolt-embedded"
    if "dolt-server.port" in entry_names or (not mode and metadata.keys() & {"dolt_server_host", "dolt_server_port"}):
        return "dolt-server"
    if "dolt" in entry_names or "dolt_data_dir" in metadata:
        return "dolt-early"
    if declares_dolt:
        return "dolt-clone"
    if ".br_history" in beads_directory.read_text(".gitignore"):
        return "br"
    if beads_directory.has_sqlite:
        return "sqlite"
    return "dolt-clone" if metadata and _is_dolt_export(beads_directory.jsonl_path) else "jsonl"


def _is_dolt_export(path: str) -> bool:
    """Detect the leading `_type` key, which bd has written since 1.0.3, long after it stopped using JSONL stores."""
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return b'{"_type":"issue"' in file.read(64).replace(b" ", b"")
