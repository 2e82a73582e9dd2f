"""The config keys that all trackers share."""

from typing import Literal

from pydantic import Field

from allbeads.config.schema import SecretTable, VariableName


class MirrorTable(SecretTable):
    """The base class of a tracker's config table."""

    export: Literal["labelled", "all"] = "labelled"
    """Which beads are exported as items: those with `export_label`, or all ordinary work."""
    export_label: str | None = Field(None, min_length=1)
    """Defaults to `export:` and the source's kind, as in `export:jira`."""
    export_discovered: bool = False
    """Whether to also export a bead that was discovered from another."""
    sheriff: Literal["auto", "off", "pull", "sync"] = "auto"
    """With "auto", the Sheriff only pulls until the user has run `sync` once."""
    full_scan_hours: float = Field(24, gt=0)
    search_lag_seconds: float = Field(120, ge=0)
    """How long to search for an item whose create request got no response, before creating it again."""
    max_attachment_mb: float = Field(25, ge=0)
    webhook_secret_env: VariableName | None = None
    webhook_port: int | None = Field(None, ge=1, le=65535)
