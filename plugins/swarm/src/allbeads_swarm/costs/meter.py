"""The overseer that records the cost of every turn, and ends the turn at a limit."""

import os
from collections.abc import AsyncIterable, Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import trio

from allbeads.errors import AbError, ConfigError, unwrap_exception_group
from allbeads.files import get_stat_signature
from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.protocols.agents import Assignment, Outcome, Overseer, Provider, Work
from allbeads.records import AgentEvent
from allbeads_agents.api import STATUS_HUMAN_REQUIRED, CommandStoppedError
from allbeads_postmaster.api import is_context_shared
from allbeads_relay.api import SharedStoreClient, SharedStoreUnavailableError
from allbeads_swarm.costs.alerts import BudgetAlert, claim_alert, iter_alerts, send_alert
from allbeads_swarm.costs.database import CostDatabase
from allbeads_swarm.costs.limits import find_budget_violation, list_applicable_limits, load_allowance
from allbeads_swarm.costs.prices import backfill_prices
from allbeads_swarm.costs.replication import sync_charges
from allbeads_swarm.costs.turn_recorder import TurnCostRecorder
from allbeads_swarm.database import ensure_swarm_directory

_POLL_INTERVAL = 0.1
_SYNC_INTERVAL = 1
_EXIT_GRACE_PERIOD = 2
_REJECTION_FAILURES = ("quota", "rate-limit", "auth", "service", "network")


class _MeteredTurn:
    """One turn under the budget.

    The worker whose call reaches a limit touches a signal file. The other workers poll that file's timestamp, so they
    run no query while they wait.
    """

    def __init__(
        self,
        host: Host,
        database: CostDatabase,
        provider: Provider,
        assignment: Assignment,
        emit: Callable[[AgentEvent], None],
    ) -> None:
        self._host = host
        self._database = database
        self._assignment = assignment
        self._emit = emit
        self._rig = assignment.workplace.rig
        self._allowance_id = host.env.get("AB_ALLOWANCE")
        self._signal_path = os.path.join(ensure_swarm_directory(host), "limit-reached")
        self._signal_signature = get_stat_signature([self._signal_path])
        self._config_signature = get_stat_signature([host.paths.config])
        self._reload_settings()
        self._recorder = TurnCostRecorder(
            host, database, self._rig, assignment.bead, provider.name, is_bead=assignment.role != "ask"
        )
        self._work_scope = trio.CancelScope()
        self._stop_error: AbError | None = None
        self._has_used_tools = False

    async def run_turn(self, work: Work, nudges: AsyncIterable[str] | None) -> Outcome:
        """Run `work`. Raises `CommandStoppedError` if a limit forbids the turn or ends it."""
        if not is_context_shared(self._host, self._rig.context):
            return await self._run_work(work, nudges, None)
        with SharedStoreClient(self._host, self._rig.context) as client:
            await self._sync_charges(client)
            try:
                return await self._run_work(work, nudges, client)
            finally:
                with trio.move_on_after(_EXIT_GRACE_PERIOD, shield=True):
                    await self._sync_charges(client)

    async def _run_work(
        self, work: Work, nudges: AsyncIterable[str] | None, client: SharedStoreClient | None
    ) -> Outcome:
        # One transaction, so that two runs cannot both take the last slot of the limit on unpriced runs.
        with self._database.begin_transaction():
            if error := self._find_violation(is_turn_running=False):
                raise error
            self._recorder.add_pending_call()
        outcome = None
        try:
            async with trio.open_nursery() as self._alert_nursery, trio.open_nursery() as pollers:
                pollers.start_soon(self._poll_files)
                if client:
                    pollers.start_soon(self._poll_shared_store, client)
                with self._work_scope:
                    outcome = await work(self._assignment, self._handle_event, nudges)
                pollers.cancel_scope.cancel()
                if outcome and outcome.failure in _REJECTION_FAILURES and not self._has_used_tools:
                    self._recorder.record_rejection()
                self._start_alerts()
        except BaseExceptionGroup as group:
            raise unwrap_exception_group(group) from None
        # A turn that completed keeps its outcome even at a limit, unless its cost could not be recorded.
        if outcome is None or (self._stop_error and not isinstance(self._stop_error, CommandStoppedError)):
            assert self._stop_error is not None
            raise self._stop_error
        return outcome

    def _handle_event(self, event: AgentEvent) -> None:
        try:
            if event["event"] == "usage":
                self._handle_usage(event)
            elif event["event"] == "tool":
                self._has_used_tools = True
                if event.get("uncounted"):
                    self._recorder.add_pending_call()
        except AbError as error:  # A turn whose cost cannot be recorded must not continue.
            self._stop_error = error
            self._work_scope.cancel()
        self._emit(event)

    def _handle_usage(self, event: AgentEvent) -> None:
        self._recorder.record_usage(event)
        # After its last call, a turn gets time to deliver its report. The next turn is refused instead.
        is_last_call = "covers" in event
        if self._enforce_limits(_EXIT_GRACE_PERIOD if is_last_call else 0):
            Path(self._signal_path).touch()
            if is_last_call:
                self._signal_signature = get_stat_signature([self._signal_path])
        self._start_alerts()

    async def _poll_files(self) -> None:
        while True:
            await trio.sleep(_POLL_INTERVAL)
            signal_signature = get_stat_signature([self._signal_path])
            config_signature = get_stat_signature([self._host.paths.config])
            has_config_changed = config_signature != self._config_signature
            if has_config_changed:
                self._reload_settings()
            if has_config_changed or signal_signature != self._signal_signature:
                self._enforce_limits()
            self._signal_signature = signal_signature
            self._config_signature = config_signature

    async def _poll_shared_store(self, client: SharedStoreClient) -> None:
        while True:
            await trio.sleep(_SYNC_INTERVAL)
            await self._sync_charges(client)
            if self._stop_error is None:
                self._enforce_limits()

    async def _sync_charges(self, client: SharedStoreClient) -> None:
        # While the server is unavailable, charges are queued locally. The expiry of its lease stops the worker.
        with suppress(SharedStoreUnavailableError):
            await trio.to_thread.run_sync(sync_charges, self._host, client, abandon_on_cancel=True)

    def _reload_settings(self) -> None:
        with suppress(ConfigError):  # While the config is invalid, the previous limits apply.
            self._host.settings = self._host.derive().settings
        backfill_prices(self._host, self._database)

    def _enforce_limits(self, grace_period: float = 0) -> bool:
        """If a limit is reached, cancel the turn after `grace_period` seconds and return True."""
        error = self._find_violation(is_turn_running=True)
        if error is None:
            return False
        self._stop_error = error
        self._work_scope.deadline = min(self._work_scope.deadline, trio.current_time() + grace_period)
        return True

    def _find_violation(self, *, is_turn_running: bool) -> CommandStoppedError | None:
        bead_id = self._assignment.bead
        reason = find_budget_violation(
            self._host, self._database, self._rig, bead_id, self._allowance_id, is_turn_running=is_turn_running
        )
        if reason is None:
            return None
        return CommandStoppedError(STATUS_HUMAN_REQUIRED, reason, "The work is kept.", over_budget=True)

    def _start_alerts(self) -> None:
        bead_id = self._assignment.bead
        allowance = load_allowance(self._host, self._database, self._allowance_id) if self._allowance_id else None
        limits = list_applicable_limits(self._host, self._rig, bead_id, allowance)
        for alert in iter_alerts(self._database, limits, allowance, bead_id):
            if claim_alert(self._database, alert):
                self._alert_nursery.start_soon(self._send_alert, alert)

    async def _send_alert(self, alert: BudgetAlert) -> None:
        with trio.CancelScope(shield=True):
            await trio.to_thread.run_sync(send_alert, self._host.derive(), self._rig, alert)


def _wrap_work(host: Host, provider: Provider, work: Work) -> Work:
    async def run_metered_turn(
        assignment: Assignment, emit: Callable[[AgentEvent], None], nudges: AsyncIterable[str] | None
    ) -> Outcome:
        # The meter follows edits of the config and the run does not, so they cannot share a host.
        meter_host = host.derive(reuse_settings=True)
        with CostDatabase(meter_host) as database:
            return await _MeteredTurn(meter_host, database, provider, assignment, emit).run_turn(work, nudges)

    return run_metered_turn


@hookimpl
def ab_overseers(host: Host) -> list[Overseer]:
    """Register the `meter` overseer."""
    return [Overseer("meter", 10, partial(_wrap_work, host))]
