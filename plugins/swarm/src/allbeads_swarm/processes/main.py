"""The entry point of a worker process. It registers as running before it imports anything large."""

import json
import os
import sys
from typing import TypedDict

from allbeads.files import file_lock
from allbeads.host import Host
from allbeads_swarm.workers.liveness import START_TIMEOUT, get_liveness_lock_path
from allbeads_swarm.workers.model import STATE_RUNNING, STATE_STARTING, BeadKey
from allbeads_swarm.workers.registry import WorkerRegistry
lazy from allbeads_swarm.logs import SwarmLog
lazy from allbeads_swarm.processes.runner import run_worker


class _LaunchMessage(TypedDict):
    env: dict[str, str]
    key: list[str]
    launch: int


def main(pipe_path: str) -> None:
    """Run the worker that the launcher describes in the pipe. An uncaught error is written to the swarm's log."""
    message = _read_launch_message(pipe_path)
    if message is None:
        return
    host = Host(message["env"], os.sep)  # Not derived: this process has only a minimal environment.
    context, rig_name, bead_id = message["key"]
    try:
        _register_and_run(host, (context, rig_name, bead_id), message["launch"])
    except Exception as error:
        SwarmLog(host, context=context, rig=rig_name, id=bead_id).log_error(error)
        raise


def _read_launch_message(pipe_path: str) -> _LaunchMessage | None:
    """Return None if the launcher died before it wrote the whole message."""
    descriptor = os.open(pipe_path, os.O_RDONLY | os.O_NONBLOCK)  # Without a writer, a blocking open would hang.
    os.set_blocking(descriptor, True)
    with open(descriptor, "rb") as pipe:
        line = pipe.readline()
    os.unlink(pipe_path)
    return json.loads(line) if line.endswith(b"\n") else None


def _register_and_run(host: Host, key: BeadKey, launch: int) -> None:
    with file_lock(get_liveness_lock_path(host, key), START_TIMEOUT), WorkerRegistry(host) as registry:
        worker = registry.get_worker(key)
        if worker is None or worker.state != STATE_STARTING or worker.launch != launch:
            return
        if running := registry.transition_worker(worker, STATE_RUNNING, pid=os.getpid()):
            run_worker(host, registry, running)
            os._exit(0)  # Exit while holding the lock, so that a free lock means that the process is gone.


if __name__ == "__main__":
    main(sys.argv[1])
