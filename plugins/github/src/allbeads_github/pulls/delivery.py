"""Pushes a run's branch, and opens, updates and merges its pull request.

Each operation queries GitHub first, so a retry after a lost response never creates a duplicate.
"""

from contextlib import suppress

import trio

from allbeads.errors import AbError
from allbeads.host import Host
from allbeads.protocols.gates import Handoff
from allbeads.remotes import get_remote_host, normalize_remote
from allbeads_federation.api import get_remote_name, get_remote_url
from allbeads_github.client import GitHubClient, connect_to_github
from allbeads_github.pulls.description import PullDescription
from allbeads_github.pulls.payloads import PullRequest
from allbeads_github.repositories import parse_pull_number
from allbeads_relay.api import HardenedGit, RunRepository

# In order of preference, each with the repository setting that allows it.
_MERGE_METHODS = frozendict(merge="allow_merge_commit", squash="allow_squash_merge", rebase="allow_rebase_merge")


async def deliver_pull_request(host: Host, repository: str, handoff: Handoff) -> str:
    """Push the branch, create or update its pull request, and return that pull request's URL."""
    remote = get_remote_name(handoff.rig.path)
    if remote is None:
        raise AbError(f"{handoff.rig.path} has no remote to push to.", "Add one with `git remote add origin URL`.")
    description = PullDescription(host, handoff)
    async with connect_to_github(host, handoff.rig.context) as client:
        pulls = _BranchPulls(host, client, repository, handoff)
        pull = await pulls.find_current()
        if pull is None or pull["state"] == "open":
            await trio.to_thread.run_sync(_push_branch, host, handoff, remote)
            pull = await pulls.find_current()  # it may have been merged in the meantime
        if pull is None:
            pull = await pulls.create_pull(description)
        elif pull["state"] == "open":
            await pulls.update_pull(pull, description)
    return pull["html_url"]


async def merge_pull_request(host: Host, repository: str, handoff: Handoff, url: str) -> str:
    """Merge the pull request at `url` on the user's behalf, and return the resulting commit.

    The request names the reviewed commit, so GitHub rejects it if the head has moved.
    """
    async with connect_to_github(host, handoff.rig.context) as client:
        number = parse_pull_number(client.site, repository, url)
        if number is None:
            raise AbError(f"{url} is not a pull request of {repository}.", "Merge it there.")
        path = f"/repos/{repository}/pulls/{number}"
        pull: PullRequest = await client.call_rest("GET", path)
        if pull["head"]["sha"] != handoff.commit or pull["base"]["ref"] != handoff.base_branch:
            raise AbError(f"{url} has other commits, or another base, than was reviewed.", "Review it on GitHub.")
        if pull["merged"]:  # an earlier response may have been lost
            return str(pull["merge_commit_sha"])
        if pull["state"] != "open":
            raise _build_closed_error(url)
        settings = await client.call_rest("GET", f"/repos/{repository}")
        method = next((method for method, setting in _MERGE_METHODS.items() if settings.get(setting)), "merge")
        result = await client.call_rest("PUT", f"{path}/merge", json={"sha": handoff.commit, "merge_method": method})
    return str(result["sha"])


class _BranchPulls:
    """The pull requests whose head is one run's branch."""

    def __init__(self, host: Host, client: GitHubClient, repository: str, handoff: Handoff) -> None:
        self._runs = RunRepository(host, handoff.rig)
        self._client = client
        self._handoff = handoff
        self._path = f"/repos/{repository}/pulls"
        remote_host, remote_path = normalize_remote(get_remote_url(handoff.rig.path) or "")
        is_fork = remote_host.removeprefix("ssh.") == get_remote_host(client.site) and remote_path != repository.lower()
        owner = (remote_path if is_fork else repository).partition("/")[0]
        self._head = f"{owner}:{handoff.branch}"

    async def find_current(self) -> PullRequest | None:
        """Return the open pull request, or else one that merged this exact commit.

        Raises:
            AbError: A user closed the run's pull request, which must not be replaced with a new one.
        """
        params = {"head": self._head, "state": "all", "per_page": 100}
        pulls: list[PullRequest] = await self._client.call_rest("GET", self._path, params=params)
        pulls = [pull for pull in pulls if pull["head"]["ref"] == self._handoff.branch]
        for pull in pulls:
            if pull["state"] == "open":
                return pull
        run = self._runs.find_run(self._handoff.bead["id"])
        delivered_url = run.state.delivery if run else None
        for pull in pulls:
            has_commit = pull["head"]["sha"] == self._handoff.commit
            if pull["merged_at"] and has_commit:
                return pull
            if not pull["merged_at"] and (has_commit or pull["html_url"] == delivered_url):
                raise _build_closed_error(pull["html_url"])
        return None

    async def create_pull(self, description: PullDescription) -> PullRequest:
        """Open a pull request. After an error, check whether it was created anyway."""
        payload = description.build_initial_fields() | {"head": self._head, "base": self._handoff.base_branch}
        try:
            pull: PullRequest = await self._client.call_rest("POST", self._path, json=payload)
        except AbError:
            with suppress(AbError):
                if created := await self.find_current():
                    return created
            raise
        return pull

    async def update_pull(self, pull: PullRequest, description: PullDescription) -> None:
        """Update the title and body of `pull` if they are out of date."""
        if changes := description.build_changed_fields(pull):
            await self._client.call_rest("PATCH", f"{self._path}/{pull['number']}", json=changes)


def _build_closed_error(url: str) -> AbError:
    return AbError(f"{url} was closed without a merge.", "If you still want it, reopen it.")


def _push_branch(host: Host, handoff: Handoff, remote: str) -> None:
    """Push the run's commit without hooks. A forced update may discard only the relay's own commits."""
    git = HardenedGit(host, handoff.rig)
    ref = f"refs/heads/{handoff.branch}"
    remote_refs = (line.split() for line in git.run_remote_command(remote, "ls-remote", remote, ref).splitlines())
    remote_tip = next((commit for commit, name in remote_refs if name == ref), "")
    if remote_tip:
        if not git.resolve_commit(remote_tip):
            flags = ("-q", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules")
            git.run_remote_command(remote, "fetch", *flags, remote, ref)
        if git.is_ancestor(handoff.commit, remote_tip):
            return
        if not _discards_only_relay_commits(git, handoff, remote_tip):
            branch = f"{handoff.branch} on `{remote}`"
            raise AbError(
                f"The branch {branch} has commits that are not the relay's, so nothing was pushed.",
                f"In the run's worktree, merge them with `git pull --no-rebase {remote} {handoff.branch}`.",
            )
    git.push_commit(remote, handoff.commit, ref, f"--force-with-lease={ref}:{remote_tip}")


def _discards_only_relay_commits(git: HardenedGit, handoff: Handoff, remote_tip: str) -> bool:
    """Return whether the relay made every commit that replacing `remote_tip` would discard.

    The commits of earlier base branches are excluded. A user's commit can be a recorded head, but lacks the trailer.
    """
    run = RunRepository(git.host, handoff.rig).find_run(handoff.bead["id"])
    patches = [checkpoint.patch for checkpoint in run.checkpoints] if run else []
    recorded_heads = {patch.get("head") for patch in patches}
    excluded = [handoff.commit, *(patch.get("base_commit") or "" for patch in patches)]
    revisions = "\n".join([remote_tip, *(f"^{commit}" for commit in excluded if commit.isalnum())]).encode()
    rev_list = ("rev-list", "--ignore-missing", "--stdin")
    discarded = git.get_output(*rev_list, stdin=revisions).split()
    with_trailer = git.get_output(*rev_list, "-F", f"--grep=Bead: {handoff.bead['id']} (", stdin=revisions).split()
    return set(discarded) <= set(with_trailer) & recorded_heads
