"""`ab view` on 50 rigs of 2,000 beads, timed in Chromium from an action to its result on the page."""

import json
import shutil
import statistics
import time

import psutil
from playwright.sync_api import sync_playwright

from benchmarks.fleet import Fleet
from benchmarks.measurement import time_ab

ROUNDS = 5
IDLE_SECONDS = 5


def _wait_for_element(page, selector):
    """Wait until an element matches `selector`, and return the elapsed milliseconds."""
    started = time.perf_counter()
    page.wait_for_function("selector => document.querySelector(selector)", arg=selector)
    return (time.perf_counter() - started) * 1000


def _time_updates(user, page, view):
    uri = page.locator(f"{view} .tile[data-uri]").first.get_attribute("data-uri")
    for number in range(ROUNDS):
        time_ab(user, "update", uri, "--title", title := f"Changed in {view} {number}")
        yield _wait_for_element(page, f'{view} [title="{title}"]')


def _time_filters(page, view, rigs):
    for rig in rigs:
        started = time.perf_counter()
        page.fill("#filter", f"@r{rig}")
        _wait_for_element(page, f'{view}:not(:has([data-uri]:not([data-uri^="bead://r{rig}/"]))) [data-uri]')
        yield (time.perf_counter() - started) * 1000
    page.fill("#filter", "")
    _wait_for_element(page, f'{view} [data-uri]:not([data-uri^="bead://r{rigs[-1]}/"])')


def run_benchmark(directory, seed, report):
    user = Fleet(directory, 50, seed).user
    time_ab(user, "ready")
    with user.start("view", "--no-open", "--json") as server, sync_playwright() as playwright:
        try:
            url = json.loads(server.stdout.readline())["url"]
            flags = ["--disable-quic", "--disable-background-networking", "--disable-component-update"]
            page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags).new_page()
            for name, open_view in (("graph", lambda: page.goto(url)), ("board", lambda: page.click("#show-board"))):
                started = time.perf_counter()
                open_view()
                _wait_for_element(page, f"#{name} .tile")
                report.add_limit(f"The {name} first shown", (time.perf_counter() - started) * 1000, 2000)
                update_ms = statistics.median(_time_updates(user, page, f"#{name}"))
                report.add_limit(f"A change in a terminal, shown in the {name}", update_ms, 1000)
                filter_ms = statistics.median(_time_filters(page, f"#{name}", range(1, ROUNDS + 1)))
                report.add_value(f"The {name} filtered to one rig", filter_ms)
            process = psutil.Process(server.pid)
            report.add_limit("The idle server's share of a core", process.cpu_percent(IDLE_SECONDS), 1, "%")
            report.add_limit("The server's memory", process.memory_info().rss / 2**20, 200, "MB")
        finally:
            server.terminate()
