"""Launches worker processes.

A worker receives its environment through a named pipe, so that no secret reaches tmux, `ps` or the disk.
"""

import json
import os
import sys
import time
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, closing, suppress

from allbeads.daemons import start_detached_process
from allbeads.errors import AbError
from allbeads.host import Host
from allbeads.identity import environment
from allbeads_swarm.cluster.coordinator import ClusterCoordinator
from allbeads_swarm.database import ensure_swarm_directory
from allbeads_swarm.processes import tmux
from allbeads_swarm.workers.liveness import START_TIMEOUT, get_liveness_lock_path
from allbeads_swarm.workers.model import STATE_FAILED, STATE_STARTING, Worker
from allbeads_swarm.workers.registry import WorkerRegistry

_POLL_INTERVAL = 0.005


class _LaunchPipe:
    """The writing end of a worker's pipe. The worker deletes the pipe when it has read the whole message."""

    def __init__(self, path: str, message: bytes) -> None:
        os.mkfifo(path, 0o600)
        self.path = path
        self._descriptor = os.open(path, os.O_RDWR | os.O_NONBLOCK)
        self._unwritten = message

    def write_available(self) -> None:
        """Write as much of the remaining message as the pipe's buffer accepts."""
        with suppress(BlockingIOError):
            self._unwritten = self._unwritten[os.write(self._descriptor, self._unwritten) :]

    def close(self) -> None:
        """Close the pipe, and delete it if the worker has not."""
        os.close(self._descriptor)
        with suppress(FileNotFoundError):
            os.unlink(self.path)


def launch_workers(
    host: Host, registry: WorkerRegistry, workers: Iterable[Worker], variables: Mapping[str, str] = frozendict()
) -> list[Worker]:
    """Start a process for each worker, and wait until each has read its pipe.

    `variables` are added to the environment, in place of those from each worker's previous launch. The result leaves
    out workers that another process or machine took first, and includes those that failed to start.
    """
    ensure_swarm_directory(host, "alive")
    launched = []
    pipes = []
    with ExitStack() as stack, ClusterCoordinator(host) as cluster:
        for queued in workers:
            if not cluster.reserve_lease(registry, queued):
                continue
            terms = json.dumps(variables) if variables else queued.terms
            worker = registry.transition_worker(queued, STATE_STARTING, launch=queued.launch + 1, terms=terms)
            if worker is None:
                continue
            pipe = stack.enter_context(closing(_create_pipe(host, worker)))
            pipe.write_available()
            try:
                _start_process(host, worker, pipe.path)
            except AbError as error:
                if failed := registry.transition_worker(worker, STATE_FAILED, error.message, error.hint):
                    launched.append(failed)
            else:
                launched.append(worker)
                pipes.append(pipe)
        _wait_until_read(pipes)
    return launched


def _create_pipe(host: Host, worker: Worker) -> _LaunchPipe:
    env = environment(host, worker.context) | {"AB_CONTEXT": worker.context, **json.loads(worker.terms)}
    message = json.dumps({"env": env, "key": worker.key, "launch": worker.launch}).encode() + b"\n"
    return _LaunchPipe(f"{get_liveness_lock_path(host, worker.key)}.{worker.launch}.{os.getpid()}", message)


def _start_process(host: Host, worker: Worker, pipe_path: str) -> None:
    argv = [sys.executable, "-P", "-m", "allbeads_swarm.processes.main", pipe_path]
    if tmux.is_enabled(host):
        tmux.open_window(host, worker, argv)
    else:
        start_detached_process(argv, tmux.build_minimal_environment(host), reports=False)


def _wait_until_read(pipes: list[_LaunchPipe]) -> None:
    deadline = time.monotonic() + START_TIMEOUT
    while (pipes := [pipe for pipe in pipes if os.path.exists(pipe.path)]) and time.monotonic() < deadline:
        for pipe in pipes:
            pipe.write_available()
        time.sleep(_POLL_INTERVAL)
