"""Runs a role's turn directly, without the queue or a server."""

import trio

from allbeads_ask.questions import Question
from allbeads_ask.responder.turn import answer_question

USER_ADDRESS = "human@localhost"


def build_question(role_name, body="Why?", number=1, asker=USER_ADDRESS):
    return Question(f"ask-{number}", asker, f"{role_name}@app", body, (asker,), from_user=asker == USER_ADDRESS)


def run_turn(harness, role_name, body="Why?", **options):
    question = build_question(role_name, body, **options)
    return trio.run(answer_question, harness.project, harness.load_role(role_name), question)
