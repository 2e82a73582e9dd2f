"""The latency that `ask` adds to its provider's run time, and the CPU usage of an idle role."""

import random
import time
from pathlib import Path

import psutil

from allbeads.testing import User
from benchmarks.measurement import AB_EXECUTABLE, measure_medians, time_command
from tests.ask.helpers import AskHarness, build_answer_script
from tests.redis.server import RedisServer

ASK_EXECUTABLE = str(Path(AB_EXECUTABLE).with_name("ask"))
IDLE_SECONDS = 10


def run_benchmark(directory, seed, report):
    user, rng = User(directory / "home"), random.Random(seed)
    harness = AskHarness(user)
    harness.set_provider("first", script := build_answer_script("yes"))

    def time_question(role, question="Do we work offline?"):
        time.sleep(rng.random() / 10)  # a random phase of the role's polling interval
        return time_command([ASK_EXECUTABLE, role], user.env, user.cwd, question.encode())

    def measure_overhead(role, question="Do we work offline?", rounds=11):
        provider = ["sh", "-c", f"PROMPT=$(cat); {script}"]
        timings = measure_medians(
            {
                "ask": lambda: time_question(role, question),
                "provider": lambda: time_command(provider, user.env, user.cwd),
            },
            rounds,
        )
        return timings["ask"] - timings["provider"]

    process = psutil.Process(user.json("ask", "up", "architect")["pid"])
    try:
        report.add_limit("Added to the provider's time, role up", measure_overhead("architect"), 300)
        report.add_limit(
            "The same, with a question of 60 KB", measure_overhead("architect", "Why not? " * 6700, 5), 300
        )
        report.add_value("The same, role started for the question", measure_overhead("product", rounds=3))
        cpu_before = sum(process.cpu_times()[:2])
        time.sleep(IDLE_SECONDS)
        report.add_limit(
            "An idle role's CPU time per second", (sum(process.cpu_times()[:2]) - cpu_before) * 1000 / IDLE_SECONDS, 10
        )
        user.json("ask", "down", "--all")
        with RedisServer(directory / "server") as server:
            user.json("mail", "move", "--context", "work", server.url)
            user.json("ask", "up", "architect")
            report.add_limit("Added to the provider's time, role up, on Redis", measure_overhead("architect"), 300)
            user.json("ask", "down", "--all")
    finally:
        user.run("ask", "down", "--all")
