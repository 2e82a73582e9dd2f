"""The daemon's main loop, which runs cycles and hosts the Postmaster."""

import gc
import math
import os
import signal
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import lru_cache, partial
from itertools import count
from typing import cast

import trio

from allbeads.concurrency import run_trio
from allbeads.cycle import CycleProblem, CycleResult, DaemonState, SheriffCycle
from allbeads.errors import AbError, convert_to_ab_error
from allbeads.host import Host
from allbeads.screen import CapturingScreen
from allbeads_boss.api import DEFAULT_INTERVAL, LocalChangeWatcher
from allbeads_postmaster.api import AlreadyServingError, format_timestamp, serve
from allbeads_sheriff.daemon.control import (
    DaemonInfo,
    PostmasterAddress,
    hold_daemon_lock,
    require_unconfined_user,
    write_daemon_info,
)
from allbeads_sheriff.daemon.state_files import LogEntry, append_log, build_log_entry, record_cycle

_MIN_CYCLE_DELAY = 0.01
"""Seconds between cycles, even if a phase always requests another."""
_FAILURE_DELAY = 5
_CYCLES_PER_GC = 20


def run_daemon(
    host: Host,
    *,
    on_start: Callable[[DaemonInfo], None] = lambda info: None,
    on_log_entry: Callable[[LogEntry], None] = lambda entry: None,
) -> None:
    """Run until SIGTERM, SIGINT or SIGHUP. `on_start` is called once the Postmaster has started or failed."""
    require_unconfined_user(host, "started")
    run_trio(_Daemon(host, on_start, on_log_entry).run)


class _Daemon:
    """The state of the running daemon."""

    def __init__(
        self, host: Host, on_start: Callable[[DaemonInfo], None], on_log_entry: Callable[[LogEntry], None]
    ) -> None:
        self._host = host
        self._on_start = on_start
        self._on_log_entry = on_log_entry
        log_once = lru_cache(1000)(self._log_event)  # most warnings recur in every cycle
        self._screen = CapturingScreen(on_warning=partial(log_once, "warning"), on_note=partial(log_once, "note"))
        self._info = DaemonInfo(
            pid=os.getpid(), started=format_timestamp(time.time()), postmaster=None, postmaster_problem=None
        )
        self._is_serving_postmaster = False
        self._poll_interval: float = DEFAULT_INTERVAL

    async def run(self) -> None:
        with (
            trio.open_signal_receiver(signal.SIGTERM, signal.SIGINT, signal.SIGHUP) as signals,
            hold_daemon_lock(self._host, self._info),
        ):
            self._log_event("started", f"as process {os.getpid()}")
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._run_cycles, nursery)
                await anext(signals)
                nursery.cancel_scope.cancel()
            self._log_event("stopped", "")

    async def _run_cycles(self, nursery: trio.Nursery) -> None:
        state = DaemonState(is_continuous=True)
        watcher = LocalChangeWatcher(self._host)
        await nursery.start(self._serve_postmaster)
        self._on_start(self._info)
        last_poll_time = -math.inf
        for cycle_index in count():
            should_poll = time.monotonic() >= last_poll_time + self._poll_interval
            if cycle_index > 0 and not self._is_serving_postmaster and (should_poll or watcher.has_config_changed()):
                nursery.start_soon(self._serve_postmaster)
            try:
                host = self._create_host()
                await trio.to_thread.run_sync(watcher.reset_baseline, host)
                has_run = await self._run_cycle(SheriffCycle(host, state, nursery, polls=should_poll))
                if has_run and should_poll:
                    last_poll_time = time.monotonic()
                deadline = (last_poll_time if has_run else time.monotonic()) + self._poll_interval
                if cycle_index % _CYCLES_PER_GC == 0:
                    gc.collect()  # each host contains reference cycles, and automatic full collections are rare
                await trio.sleep(_MIN_CYCLE_DELAY)
                await trio.to_thread.run_sync(
                    watcher.wait_for_change, deadline, state.rerun_requested, trio.from_thread.check_cancelled
                )
            except Exception as error:  # for example, a full disk
                self._screen.warn(f"A cycle failed. {convert_to_ab_error(error).message}")
                await trio.sleep(_FAILURE_DELAY)

    async def _run_cycle(self, cycle: SheriffCycle) -> bool:
        """Run and record the cycle. If the config is invalid, record that instead and return False."""
        try:
            self._poll_interval = cycle.host.settings.values["sheriff"]["interval"]
        except (AbError, OSError) as error:
            cycle.daemon_state.rerun_requested.clear()
            cause = convert_to_ab_error(error)
            problem = CycleProblem(context="", rig="", message=cause.message, hint=cause.hint)
            result = CycleResult(dry_run=False, changes=[], problems=[problem], seconds=0)
            self._emit_log_entries(record_cycle(cycle.host, result))
            return False
        result = await cycle.run_phases()
        self._emit_log_entries(await trio.to_thread.run_sync(record_cycle, cycle.host, result))
        return True

    async def _serve_postmaster(self, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
        """Serve the Postmaster. A failure is recorded instead of raised, so the cycles continue."""
        self._is_serving_postmaster = True
        has_started = False
        try:
            async with trio.open_nursery() as nursery:
                self._record_postmaster(await nursery.start(serve, self._create_host()), None)
                has_started = True
                task_status.started()
        except Exception as error:
            cause = convert_to_ab_error(error)
            if isinstance(cause, AlreadyServingError) and cause.details:
                self._record_postmaster(cast("PostmasterAddress", cause.details), None)
            else:
                self._record_postmaster(None, f"{cause.message} {cause.hint}".strip())
            if not has_started:
                task_status.started()
        finally:
            self._is_serving_postmaster = False

    def _record_postmaster(self, address: PostmasterAddress | None, problem: str | None) -> None:
        info: DaemonInfo = {**self._info, "postmaster": address, "postmaster_problem": problem}
        if info == self._info:
            return
        self._info = info
        with suppress(OSError):
            write_daemon_info(self._host, info)
        text = f"at {address['url']}, in process {address['pid']}" if address else f"is down. {problem}"
        self._log_event("postmaster", text)

    def _create_host(self) -> Host:
        """Return a host that reads the config again, has no current rig, and logs its warnings."""
        return self._host.derive(cwd=os.sep, screen=self._screen)

    def _log_event(self, event: str, text: str) -> None:
        entries = [build_log_entry(event, text)]
        with suppress(AbError, OSError):
            append_log(self._host, entries)
        self._emit_log_entries(entries)

    def _emit_log_entries(self, entries: Iterable[LogEntry]) -> None:
        with suppress(OSError):  # the reader of stdout may have exited
            for entry in entries:
                self._on_log_entry(entry)
