"""The options and results of `ab init`."""

from collections.abc import Sequence
from typing import NamedTuple, TypedDict

DEFAULT_DEPTH = 4


class InitOptions(NamedTuple):
    """The wizard's command-line flags."""

    scan: Sequence[str] = ()
    depth: int = DEFAULT_DEPTH
    skip: Sequence[str] = ()
    context: str | None = None
    assign: Sequence[tuple[str, str]] = ()
    """Pairs of a host or `host/owner`, and the context for its repositories."""
    settings: Sequence[tuple[str, str]] = ()
    import_file: str | None = None
    no_import: bool = False
    group: bool = False
    no_verify: bool = False
    dry_run: bool = False


class AddedRig(TypedDict):
    """A rig that the wizard registered."""

    name: str
    context: str
    path: str


class SkippedRepository(TypedDict):
    """A repository that was found but not registered."""

    path: str
    reason: str


class SkippedKey(TypedDict):
    """A key of `config.yaml` that was not imported."""

    key: str
    reason: str


class ImportReport(TypedDict):
    """The outcome of importing the `config.yaml` at `path`."""

    path: str
    not_carried: list[SkippedKey]
    notes: list[str]


class InitResult(TypedDict, total=False):
    """The result of the wizard. A finished run sets every key, apart from the last two."""

    path: str
    contexts: list[str]
    rigs: list[AddedRig]
    settings: list[str]
    skipped: list[SkippedRepository]
    without_store: list[str]
    imported: ImportReport | None
    changed: bool
    written: bool
    config: str
    """The new text of the config, in a dry run."""
    reviewed: bool
    """Set if the user saw the changes and confirmed them."""
