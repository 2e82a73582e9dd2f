"""Real bare repositories, one of them a Boss, and users who clone them."""

import json
import subprocess

from allbeads.testing import User


def run_git(user, directory, *arguments):
    author = ["-c", "user.name=Tester", "-c", "user.email=tester@example.com"]
    result = subprocess.run(
        ["git", *author, *map(str, arguments)], cwd=directory, env=user.env, capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, f"git {arguments}: {result.stdout}{result.stderr}"
    return result.stdout.strip()


def format_jsonl(*beads):
    return "".join(json.dumps(record) + "\n" for record in beads)


def build_manifest(*projects, fetch="."):
    rows = "".join(project if project.startswith("<") else f'<project name="{project}.git"/>' for project in projects)
    return (
        f'<manifest><remote name="origin" fetch="{fetch}"/><default revision="main" remote="origin"/>{rows}</manifest>'
    )


class RemoteRepositories:
    def __init__(self, directory):
        self.directory = directory
        self.admin = User(directory / "admin")

    def get_remote_path(self, name):
        return self.directory / "remotes" / f"{name}.git"

    def create_remote(self, name, *beads, files=()):
        """Create a bare repository with a source file and, if `beads` is not empty, a store."""
        run_git(self.admin, self.directory, "init", "-q", "--bare", "-b", "main", self.get_remote_path(name))
        run_git(self.admin, self.get_remote_path(name), "config", "uploadpack.allowFilter", "true")
        store = {".beads/issues.jsonl": format_jsonl(*beads)} if beads else {}
        self.push_files(name, {"src/code.py": f"print('{name}')\n", **store, **dict(files)})

    def create_boss(self, *beads, projects):
        self.create_remote("boss", *beads, files={"manifests/default.xml": build_manifest(*projects)})

    def push_files(self, name, files, branch="main"):
        """Commit and push `files` from a separate checkout, as a teammate would."""
        checkout = self.admin.home / name
        if not checkout.exists():
            run_git(self.admin, self.directory, "init", "-q", "-b", "main", checkout)
        if run_git(self.admin, checkout, "ls-remote", self.get_remote_path(name), branch):
            run_git(self.admin, checkout, "fetch", "-q", self.get_remote_path(name), branch)
            run_git(self.admin, checkout, "reset", "-q", "--hard", "FETCH_HEAD")
        for path, text in files.items():
            (checkout / path).parent.mkdir(parents=True, exist_ok=True)
            (checkout / path).write_text(text)
        run_git(self.admin, checkout, "add", ".")
        run_git(self.admin, checkout, "commit", "-qm", "Change")
        run_git(self.admin, checkout, "push", "-q", self.get_remote_path(name), f"HEAD:refs/heads/{branch}")

    def read_rows(self, name, path=".beads/issues.jsonl", branch="main"):
        if not run_git(self.admin, self.get_remote_path(name), "ls-tree", branch, path):
            return []
        return [
            json.loads(line)
            for line in run_git(self.admin, self.get_remote_path(name), "show", f"{branch}:{path}").splitlines()
        ]

    def read_beads(self, name, **options):
        rows = self.read_rows(name, **options)
        by_id = {row["id"]: row for row in rows}
        assert len(by_id) == len(rows), f"{name} has an id twice"
        return by_id

    def read_refs(self):
        return {
            remote.name: run_git(self.admin, remote, "for-each-ref")
            for remote in (self.directory / "remotes").iterdir()
        }

    def create_user(self, name, *checkouts, join_boss=True):
        """Return a user with a separate home directory and a checkout of each rig in `checkouts`."""
        user = User(self.directory / name)
        for rig in checkouts:
            run_git(user, user.home, "clone", "-q", self.get_remote_path(rig))
            user.json("rig", "add", rig, "--context", "work", "--init")
        if join_boss:
            user.json("context", "add", self.get_remote_path("boss"), "--name", "work")
        return user


def run_cycle(user, *flags):
    """Run a cycle, assert that it has no problem, and return the rig and action of each change."""
    result = user.json("sheriff", "once", *flags)
    assert result["problems"] == [], result
    return [(change["rig"], change["action"]) for change in result["changes"]]


def run_failing_cycle(user):
    """Run a cycle, assert that it fails, and return its problems."""
    result = user.run("sheriff", "once", "--json")
    assert result.code == 1, result
    return result.json["problems"]


def find_bead_copy(user, original, rig):
    [copy] = user.json("list", "--all", "--rig", rig, "--label", f"boss:{original}")
    return copy


def create_boss_bead(user, title, *flags):
    return user.json("create", title, "--rig", "hq", *flags)["id"]


def get_bead_status(user, ref):
    return user.json("show", ref)["status"]
