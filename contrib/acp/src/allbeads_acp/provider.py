"""Starts an ACP agent. The base class handles the sandbox, the context's token, timeouts, nudges and the report."""

import os
from functools import cached_property
from typing import TypedDict, override

from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.identity import config_path
from allbeads.protocols.agents import Assignment, Provider
from allbeads_acp.dialogue import AcpTranscript
from allbeads_providers.api import Account, Agent, Start, read_account
from allbeads_providers.kinds.opencode import Opencode


class _AgentSettings(TypedDict):
    """The validated values of `settings.AgentTable`."""

    argv: list[str]
    vendor: str
    strong: bool
    token_variable: str
    env: dict[str, str]
    read_only_mounts: list[str]


class AcpAgent(Agent):
    """The provider that an `[acp.NAME]` table defines."""

    kind = "acp"
    transcript = AcpTranscript

    @property
    def _settings(self) -> _AgentSettings:
        tables: dict[str, _AgentSettings] = self.host.settings.values["acp"]
        return next(table for name, table in tables.items() if name.lower() == self.name)

    @cached_property
    @override
    def account(self) -> Account:
        settings = self._settings
        program = settings["argv"][0]
        return read_account(self.host, self.context, self.name, self.kind)._replace(
            program=config_path(self.host, program) if "/" in program else program,
            vendor=settings["vendor"],
            strong=settings["strong"],
            read_only_mounts=tuple(config_path(self.host, mount) for mount in settings["read_only_mounts"]),
        )

    @override
    def refusal(self, assignment: Assignment) -> str | None:
        # opencode runs a repository's plugins in ACP mode too, so its provider's check applies.
        if os.path.basename(self.account.program).startswith("opencode"):
            return Opencode(self.host, self.name, self.context).refusal(assignment)
        return None

    @override
    def start(self, assignment: Assignment, token: str | None) -> Start:
        settings = self._settings
        variables = {
            settings["token_variable"]: token,
            "AB_BASE_URL": self.account.base_url,
            "AB_MODEL": self.account.model,
        }
        env = settings["env"] | {name: value for name, value in variables.items() if value}
        return Start(settings["argv"][1:], env)


@hookimpl
def ab_providers(host: Host) -> list[Provider]:
    """Register a provider for each `[acp.NAME]` table."""
    return [AcpAgent(host, name.lower()) for name in host.settings.values["acp"]]
