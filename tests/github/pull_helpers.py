"""A relay project whose remote is a bare repository, and whose context has the fake GitHub."""

from contextlib import contextmanager
from pathlib import Path

import tomlkit

from allbeads.concurrency import run_trio
from allbeads.cycle import run_single_cycle
from tests.github.fake_pulls import FakePulls
from tests.github.fake_server import TOKEN
from tests.relay.helpers import SUCCESS_SCRIPT, RelayHarness

REVISING_CODER = f"echo fixed $TURN > app.txt; {SUCCESS_SCRIPT}"


class HostedProject(RelayHarness):
    def __init__(self, user, github):
        super().__init__(user)
        self.github = github
        self.run_git("init", "-q", "--bare", "-b", "main", github.bare)
        self.run_git("remote", "add", "origin", github.bare)
        self.run_git("push", "-q", "origin", "main")
        self.adapter["riskClasses"]["normal-code"]["reviewVendors"] = 0
        self.write_adapter()
        self.set_provider("first", coder=REVISING_CODER)
        user.env["GH_WORK"] = TOKEN
        self.configure_github(url=github.url, token_env="GH_WORK", repos={"app": github.repo}, write_interval=0)

    def configure_github(self, **keys):
        config = Path(self.user.host().paths.config)
        document = tomlkit.parse(config.read_text()).unwrap()
        document["contexts"]["work"].setdefault("github", {}).update(keys)
        config.write_text(tomlkit.dumps(document))

    def deliver(self, expected_exit_code=0):
        self.run_relay("run")
        return self.run_relay("review", expected_exit_code=expected_exit_code)

    def load_phases(self):
        host = self.user.host()
        return [
            phase for phase in host.plugins.collect("ab_sheriff_phases", host=host) if phase.name == "pull-requests"
        ]

    def poll_pulls(self, dry_run=False):
        """Run the pull-request phase, and return its actions."""
        result = run_trio(lambda: run_single_cycle(self.user.host(), dry_run=dry_run, phases=self.load_phases()))
        assert not result["problems"]
        return [change["action"] for change in result["changes"]]

    def push_as_teammate(self, branch, files):
        clone = self.user.home / "teammate"
        if not clone.exists():
            self.run_git("clone", "-q", self.github.bare, clone)
        self.run_git("fetch", "-q", cwd=clone)
        self.run_git("checkout", "-q", "--detach", f"origin/{branch}", cwd=clone)
        for name, text in files.items():
            (clone / name).write_text(text)
        self.run_git("add", ".", cwd=clone)
        self.run_git("-c", "user.name=Maria", "-c", "user.email=m@example.com", "commit", "-qm", "Mine", cwd=clone)
        self.run_git("push", "-q", "origin", f"HEAD:{branch}", cwd=clone)
        return self.github.tip(branch)


@contextmanager
def hosted(user):
    with FakePulls("acme/app", user.home / "app.git") as github:
        yield HostedProject(user, github)
