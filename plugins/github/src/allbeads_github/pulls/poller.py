"""Polls the pull requests that runs have opened: reports merges to the relay, and sends feedback to the coder."""

from functools import partial

import trio

from allbeads.errors import AbError, HeldError
from allbeads.model import Rig
from allbeads.protocols.sheriff import Cycle
from allbeads.protocols.sources import RefusedError, UnavailableError
from allbeads_federation.api import get_bead
from allbeads_github.client import connect_to_github
from allbeads_github.pulls import feedback
from allbeads_github.pulls.cached_reader import CachedReader
from allbeads_github.pulls.payloads import PullRequest
from allbeads_github.repositories import find_repository, get_github_settings, parse_pull_number
from allbeads_relay.api import HardenedGit, RunRepository, RunRequest, StoredRun, revise_run


async def poll_pull_requests(cycle: Cycle, rig: Rig, runs: RunRepository) -> None:
    """Poll the pull request of each incomplete run in `runs`, the repository of `rig`."""
    repository = find_repository(cycle.host, rig)
    if not repository:
        return
    site = get_github_settings(cycle.host, rig.context)["url"]
    delivered_runs = [
        (run, number)
        for run in await trio.to_thread.run_sync(runs.list_runs)
        if not run.state.is_complete and (number := parse_pull_number(site, repository, run.state.delivery))
    ]
    if not delivered_runs:
        return
    response_caches = cycle.memory.setdefault("pull-requests", {})
    async with connect_to_github(cycle.host, rig.context) as client:
        reader = CachedReader(client, repository, response_caches.get((rig, repository), {}))
        for run, number in delivered_runs:
            try:
                await _PullRequestPoller(cycle, runs, reader, run, number).poll_once()
            except HeldError:
                continue  # the run is active, so the next cycle tries again
            except UnavailableError:
                raise
            except AbError as error:
                cycle.failed(rig.context, rig.name, f"{run.id}: {error.message}", error.hint)
        response_caches[rig, repository] = reader.responses


class _PullRequestPoller:
    """Handles the pull request of one run."""

    def __init__(self, cycle: Cycle, runs: RunRepository, reader: CachedReader, run: StoredRun, number: int) -> None:
        self._cycle = cycle
        self._runs = runs
        self._reader = reader
        self._run = run
        self._rig = run.rig
        self._number = number
        self._url = run.state.delivery

    async def poll_once(self) -> None:
        """Fetch the pull request and act on its state."""
        pull: PullRequest = await self._reader.fetch_json(f"/pulls/{self._number}")
        if pull["merged"]:
            await trio.to_thread.run_sync(self._handle_merge, pull)
        elif pull["state"] == "closed":
            self._notify_user("closed", "was closed without a merge", "Reopen it, or close the bead.")
        elif self._run.state.awaits_merge:
            await self._send_feedback(pull)

    def _handle_merge(self, pull: PullRequest) -> None:
        cycle, rig, run = self._cycle, self._rig, self._run
        tip = HardenedGit(cycle.host, rig).resolve_commit(run.state.branch_ref) or run.state.head
        if tip not in (run.delivered_commit, pull["head"]["sha"]):
            # The run has unpushed work, which a clean-up would delete if the run counted as landed.
            self._notify_user("behind", "was merged without the run's latest work", f"Run `ab relay review {run.id}`.")
        elif self._runs.close_if_merged(run, merge_commit=str(pull["merge_commit_sha"]), dry_run=cycle.dry_run):
            cycle.changed(rig.context, rig.name, "landed", f"{run.id} {run.title}")

    async def _send_feedback(self, pull: PullRequest) -> None:
        cycle, rig, run = self._cycle, self._rig, self._run
        rounds = feedback.list_sent_rounds(run, self._number)
        items = await self._fetch_feedback(pull, {key for keys in rounds for key in keys})
        if not items or get_bead(cycle.host, run.id, rig=rig.full_name)["status"] == "closed":
            return
        if len(rounds) >= get_github_settings(cycle.host, rig.context)["feedback_rounds"]:
            hint = f'It has gone back to the coder {len(rounds)} time(s). Use `ab relay revise {run.id} "TEXT"`.'
            self._notify_user(items[-1].key, "has feedback that waits for you", hint)
            return
        text, item_count = feedback.format_round(cycle.host, self._number, items)
        if self._runs.find_run(run.id) != run:
            return  # the run advanced while GitHub was being queried
        if not cycle.dry_run:
            request = RunRequest(run.id, rig.context, rig.name)
            revise = partial(revise_run, cycle.host, request, text, continue_run=False)
            result = await trio.to_thread.run_sync(trio.run, revise)  # its git fetch would block the daemon
            if "error" in result:
                raise AbError(result["reason"], result["hint"])
        cycle.changed(rig.context, rig.name, "sent back", f"{run.id} {item_count} point(s) from {self._url}")

    async def _fetch_feedback(self, pull: PullRequest, sent_keys: set[str]) -> list[feedback.FeedbackItem]:
        comments = await feedback.fetch_comments(self._reader, self._number, sent_keys)
        if pull["head"]["sha"] != self._run.state.head:
            return comments  # the checks ran on a commit that the coder does not have
        try:
            return await feedback.fetch_failed_checks(self._reader, pull["head"]["sha"], sent_keys) + comments
        except RefusedError as error:
            message = f"The checks of {self._url} can't be read. {error.message}"
            self._cycle.failed(self._rig.context, self._rig.name, message, error.hint)
            return comments

    def _notify_user(self, key: str, event: str, hint: str) -> None:
        """Send the user one message for each `key` of this pull request."""
        subject = f"The pull request of {self._run.id} {event}"
        self._cycle.tell(self._rig.context, f"{self._url} {key}", subject, f"{self._url} {event}. {hint}")
