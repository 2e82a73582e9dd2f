"""Selects providers for a run, and runs their turns in its worktree."""

import hashlib
from collections.abc import Mapping
from functools import partial
from typing import override

from allbeads.files import build_safe_filename
from allbeads.protocols.agents import Outcome, Provider, Role
from allbeads.records import AgentEvent
from allbeads_agents.api import (
    STATUS_HUMAN_REQUIRED,
    STATUS_NO_PROVIDER,
    AgentTurn,
    CommandStoppedError,
    TurnObserver,
    format_failure_reasons,
    run_agent_turn,
    select_usable_providers,
)
from allbeads_postmaster.api import get_run_address
from allbeads_providers.api import read_provider_limit
from allbeads_relay.pipeline.discoveries import create_discovered_bead
from allbeads_relay.pipeline.gate_runner import require_working_guards
from allbeads_relay.pipeline.job import Job


def select_providers(job: Job, role: Role) -> tuple[list[Provider], dict[str, str]]:
    """Return the providers that can take `role` now, and the reason why each other one cannot."""
    return select_usable_providers(
        job.host,
        job.run.rig.context,
        job.policy.get_role_providers(role),
        role=role,
        task=job.run.id,
        previous_provider=job.state.provider if role == "coder" else None,
    )


def build_no_provider_error(job: Job, summary: str, reasons: Mapping[str, str]) -> CommandStoppedError:
    """Return the error for a step that no provider could do, with the earliest time at which a limit resets."""
    limits = (read_provider_limit(job.host, job.run.rig.context, name) for name in reasons)
    return CommandStoppedError(
        STATUS_NO_PROVIDER,
        f"{summary} {format_failure_reasons(reasons) or 'The adapter names none.'}",
        "The work is kept. Resume when a provider is available.",
        providers=reasons,
        resets_at=min((limit[1] for limit in limits if limit), default=None),
    )


class RunTurnObserver(TurnObserver):
    """Writes a turn to the run's log. Without a sandbox, it also detects changes to the main checkout."""

    def __init__(self, job: Job, provider: Provider, role: Role) -> None:
        self.job = job
        self.provider = provider
        self.role = role
        self._checkout_hash: bytes | None = None

    @override
    def on_start(self, is_retry: bool) -> None:
        suffix = ", trying again" if is_retry else ""
        self.job.run.report_progress(f"{self.provider.name} is the {self.role}{suffix}")
        self._checkout_hash = None if self.job.sandbox.isolates else self._hash_main_checkout()

    @override
    def on_event(self, event: AgentEvent) -> None:
        self.job.run.log_event({"provider": self.provider.name, "role": self.role, **event})

    @override
    def on_end(self, outcome: Outcome) -> None:
        if self._checkout_hash is not None and self._hash_main_checkout() != self._checkout_hash:
            message = f"{self.job.run.rig.path} changed while {self.provider.name} ran with no sandbox."
            raise CommandStoppedError(STATUS_HUMAN_REQUIRED, message, "See `git status` there. If it was you, resume.")
        if outcome.failure:
            self.job.run.report_progress(f"{self.provider.name} failed ({outcome.failure})")

    def _hash_main_checkout(self) -> bytes:
        git = self.job.git
        arguments = ("diff-index", "-p", "--no-ext-diff", "--no-textconv", "HEAD", "--", ".", ":(exclude).beads")
        diff = git.run(*arguments, env={"GIT_LITERAL_PATHSPECS": "0"}).out
        untracked_paths = git.run("ls-files", "-o", "--exclude-standard", "--exclude=.beads").out
        return hashlib.sha256(diff + untracked_paths).digest()


async def run_turn(
    job: Job,
    provider: Provider,
    role: Role,
    prompt: str,
    *,
    conversation: str | None = None,
    observer: RunTurnObserver | None = None,
) -> Outcome:
    """Run one provider's turn in the run's worktree. Only a coder may write to it and propose beads."""
    require_working_guards(job)
    run = job.run
    is_coder = role == "coder"
    provider_name = build_safe_filename(provider.name)
    # Coders take over one inbox from each other, while reviewers work concurrently.
    agent_name = "relay" if is_coder else f"{role}-{provider_name[:20]}"
    turn = AgentTurn(
        workplace=job.create_workplace(f"{role}-{provider_name}", writable=is_coder),
        role=role,
        task_id=run.id,
        agent_address=get_run_address(run.rig, run.id, agent_name),
        prompt=prompt,
        timeout=job.policy.get_provider_timeout(provider.name),
        conversation=conversation,
        propose_bead=partial(create_discovered_bead, run) if is_coder else None,
    )
    return await run_agent_turn(job.host, provider, turn, observer or RunTurnObserver(job, provider, role))
