"""A stateful property test of locks, checked against a model of the files that each pattern covers."""

import tempfile
import time
from pathlib import Path
from unittest import mock

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from allbeads.errors import HeldError, NotFoundError
from allbeads.testing import User
from allbeads_postmaster import lock_operations as locks
from allbeads_postmaster.caller_session import CallerSession
from allbeads_postmaster.mail import requests
from allbeads_postmaster.storage.pool import MailStorePool
from allbeads_postmaster.storage.steps import WaitStep

FILES_BY_PATTERN = {
    "a.py": {"a.py"},
    "src/a.py": {"src/a.py"},
    "src/b.md": {"src/b.md"},
    "src": {"src/a.py", "src/b.md", "src/x/c.py"},
    "src/*.py": {"src/a.py"},
    "**/*.py": {"a.py", "src/a.py", "src/x/c.py"},
    "src/x/**": {"src/x/c.py"},
}
agents = st.sampled_from(["ann@api", "bo@api", "cy@api"])
paths = st.lists(st.sampled_from(list(FILES_BY_PATTERN)), min_size=1, max_size=2, unique=True)


class LockStateMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.directory = tempfile.TemporaryDirectory()
        user = User(Path(self.directory.name))
        user.env["XDG_CACHE_HOME"] = self.cache
        user.write_store("api")
        user.write_config('contexts.work.rigs.api.path = "~/api"')
        self.session, self.stores = CallerSession(user.host()), MailStorePool(user.host())
        self.now = time.time()
        self.clock = mock.patch("time.time", lambda: self.now)
        self.clock.start()
        self.waiting = {}
        self.fences = {}

    def teardown(self):
        self.clock.stop()
        self.stores.__exit__()
        self.directory.cleanup()

    def run_operation(self, operation, **arguments):
        return self.stores.run(operation(self.session, **arguments))

    def find_conflicts(self, agent, requested_paths, exclusive):
        files = set().union(*(FILES_BY_PATTERN[path] for path in requested_paths))
        others = [lock for lock in self.run_operation(locks.list_locks) if lock["holder"] != agent]
        return [lock for lock in others if FILES_BY_PATTERN[lock["path"]] & files and (exclusive or lock["exclusive"])]

    @rule(
        agent=agents, requested_paths=paths, exclusive=st.booleans(), ttl=st.sampled_from([2, 100]), steal=st.booleans()
    )
    def acquire_locks(self, agent, requested_paths, exclusive, ttl, steal):
        conflicting_locks = self.find_conflicts(agent, requested_paths, exclusive)
        before = self.run_operation(locks.list_locks)
        try:
            granted = self.run_operation(
                locks.acquire_locks, agent=agent, paths=requested_paths, exclusive=exclusive, ttl=ttl, steal=steal
            )
        except HeldError as error:
            assert conflicting_locks or all(conflict["queued"] for conflict in error.details["conflicts"])
            assert self.run_operation(locks.list_locks) == before
        else:
            assert ([lock["path"] for lock in granted], conflicting_locks) == (requested_paths, [])

    @rule(agent=agents, requested_paths=paths, exclusive=st.booleans())
    def start_waiter(self, agent, requested_paths, exclusive):
        if agent not in self.waiting:
            self.waiting[agent] = locks.acquire_locks(
                self.session, agent=agent, paths=requested_paths, exclusive=exclusive, wait=9999
            )
            self.resume_waiter(agent)

    @rule(agent=agents)
    def resume_waiter(self, agent):
        """Run a waiter until its next `WaitStep`."""
        step_result = None
        try:
            while agent in self.waiting and not isinstance(step := self.waiting[agent].send(step_result), WaitStep):
                [(step_result, error)] = self.stores.write_batch(step.context, [step.callback])
                assert error is None
        except StopIteration, locks.DeadlockError:
            del self.waiting[agent]

    @rule(agent=agents, requested_paths=paths | st.just([]))
    def release_locks(self, agent, requested_paths):
        assert all(
            lock["holder"] == agent
            for lock in self.run_operation(locks.release_locks, agent=agent, paths=requested_paths)
        )

    @rule(agent=agents)
    def renew_locks(self, agent):
        self.run_operation(locks.renew_locks, agent=agent, ttl=100)

    @rule(seconds=st.sampled_from([1, 3, 200]))
    def advance_clock(self, seconds):
        self.now += seconds

    @rule(requested_paths=paths)
    def break_locks(self, requested_paths):
        try:
            self.run_operation(locks.break_locks, paths=requested_paths, rig="api")
        except NotFoundError:
            assert not self.find_conflicts(None, requested_paths, True)

    @rule(decision=st.sampled_from(["approved", "denied"]))
    def decide_request(self, decision):
        for request in self.run_operation(requests.list_requests)[:1]:
            self.run_operation(requests.decide_request, message=request["id"], decision=decision)

    @precondition(lambda self: len(self.waiting) > 1)
    @rule()
    def drain_queue(self):
        for _ in range(8):
            for agent in ("ann@api", "bo@api", "cy@api"):
                if agent in self.waiting:
                    self.resume_waiter(agent)
                else:
                    self.release_locks(agent, [])
        assert not self.waiting

    @invariant()
    def check_exclusion_and_unique_fences(self):
        for lock in self.run_operation(locks.list_locks):
            assert not self.find_conflicts(lock["holder"], [lock["path"]], lock["exclusive"])
            grant = lock["holder"], lock["path"], lock["acquired_at"]
            assert self.fences.setdefault(lock["fence"], grant) == grant


def test_mutual_exclusion_in_random_histories(tmp_path):
    LockStateMachine.cache = str(tmp_path)
    LockStateMachine.TestCase.settings = settings(max_examples=60, stateful_step_count=40)
    LockStateMachine.TestCase().runTest()
