"""A simulated remote server that uses the real queue, and a harness fixture that stops its servers afterwards."""

from functools import partial

import pytest

from allbeads_ask.dispatch import escalation, operations, queue, turns
from allbeads_postmaster.api import MailStorePool, write_transaction
from tests.ask.helpers import AskHarness, build_answer_script

BLOCKING_SCRIPT = "while [ ! -e contracts/go ]; do sleep 0.05; done; " + build_answer_script("at last")
"""A provider script that answers once the file contracts/go exists."""


@pytest.fixture
def harness(user):
    harness = AskHarness(user)
    original_env = dict(user.env)
    yield harness
    user.env = original_env
    user.cwd = harness.path
    user.json("ask", "down", "--all")


class RemoteServer:
    """A role's server on another machine. The test performs each step of its turns."""

    def __init__(self, harness, role_name, machine="far", lease_seconds=600):
        self.harness = harness
        self.address = f"{role_name}@{harness.name}"
        self.identity = turns.ServerIdentity(self.address, machine, f"token-{machine}", lease_seconds)
        details = turns.ServerDetails(role=role_name, pid=1, machine=machine, stays=True, since="")
        self.run_transaction(partial(turns.register_presence, server=self.identity, details=details))

    def run_transaction(self, operation):
        with MailStorePool(self.harness.user.host()) as stores:
            return stores.run(write_transaction(self.harness.context, operation))

    def claim_question(self):
        self.run_transaction(partial(turns.recover_turn, server=self.identity))
        return self.run_transaction(partial(turns.claim_question, server=self.identity))

    def answer_question(self, text):
        answer = {"answer": text, "rationale": "", "refs": [], "actions": [], "followup": None}
        return self._finish_turn(partial(queue.send_answer, answer=answer | {"answered_by": self.address}))

    def escalate_question(self):
        return self._finish_turn(partial(escalation.escalate_question, reason="I don't know."))

    def ask_question(self, role_reference, text, **options):
        host = self.harness.user.host().derive(env={"AB_AGENT": self.address})
        return operations.ask_question(host, role_reference, text, **options)

    def get_question(self, result):
        return self.run_transaction(partial(queue.get_question, question_id=result["id"]))

    def find_turn(self):
        return self.run_transaction(partial(turns.find_active_turn, address=self.address))

    def _finish_turn(self, transition):
        def finish_turn(transaction):
            question = turns.release_turn(transaction, self.identity)
            return transition(transaction, question) if question else None

        return self.run_transaction(finish_turn)
