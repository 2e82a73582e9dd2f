"""The config's `[acp.NAME]` tables."""

from pydantic import Field, RootModel

from allbeads.config.schema import Named, Public, VariableName
from allbeads.hooks import hookimpl
from allbeads.protocols.settings import Section, Table


class AgentTable(Table):
    """One `[acp.NAME]` table."""

    argv: list[Public] = Field(min_length=1)
    vendor: str = Field(min_length=1)
    strong: bool = False
    token_variable: VariableName = "AB_TOKEN"
    """The variable from which the agent reads the token of the context's account."""
    env: dict[VariableName, Public] = Field(default_factory=dict)
    read_only_mounts: list[str] = Field(default_factory=list)


class AgentsTable(RootModel[Named[AgentTable]]):
    """The `[acp]` table."""

    root: Named[AgentTable] = Field(default_factory=dict)


@hookimpl
def ab_settings() -> list[Section]:
    """Register the `acp` section."""
    return [Section("acp", AgentsTable)]
