"""Public API of `allbeads-storage`: the only module that other plugins may import."""

lazy from allbeads_storage.beads_directory import BeadsDirectory
lazy from allbeads_storage.jsonl.store import lock_jsonl_store
lazy from allbeads_storage.layout import detect_layout
lazy from allbeads_storage.merging.stores import merge, restore_regressed_beads

__all__ = ["BeadsDirectory", "detect_layout", "lock_jsonl_store", "merge", "restore_regressed_beads"]
