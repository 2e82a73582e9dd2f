"""A worktree that a worker writes to. Neither its `.git` file nor a repository created inside it is ever trusted."""

import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from allbeads.files import private_folder, read_text
from allbeads_agents.api import STATUS_HUMAN_REQUIRED, STATUS_UNRECOVERABLE, CommandStoppedError
from allbeads_relay.git.runner import HardenedGit, build_exclude_pattern, join_paths, split_paths

_ALWAYS_EXCLUDED = (
    "__pycache__/",
    "*.py[co]",
    ".pytest_cache/",
    ".mypy_cache/",
    ".ruff_cache/",
    "node_modules/",
    ".DS_Store",
)
_READY_MARKER = "allbeads-ready"
_SETUP_EXCLUDE_FILE = "allbeads-left-by-set-up"


class Worktree:
    """The linked worktree at `path`, which need not exist yet. Files in `excluded_directories` are never staged."""

    def __init__(self, git: HardenedGit, path: str, excluded_directories: Sequence[str] = ()) -> None:
        self.git = git
        self.path = path
        self._exclude_patterns = [*_ALWAYS_EXCLUDED, *(f"/{name.strip('/')}/" for name in excluded_directories)]
        self._git_directory = self._find_git_directory()

    @property
    def exists(self) -> bool:
        """Whether the worktree is complete. False if its creation was interrupted."""
        return self._has_metadata(_READY_MARKER) and os.path.isdir(self.path)

    @property
    def is_set_up(self) -> bool:
        """Whether `record_setup` has been called."""
        return self._has_metadata(_SETUP_EXCLUDE_FILE)

    def create(self, start_commit: str, branch: str | None) -> None:
        """Check out `branch`, created at `start_commit` if it is missing, or with None a detached `start_commit`."""
        intent_file = Path(f"{self.path}.making")
        if not self.exists and (intent_file.exists() or not os.path.isdir(self.path)):
            self.remove()  # the remains of an interrupted attempt
        elif os.path.isdir(self.path) and os.listdir(self.path):
            message = f"{self.path} is in the way, and is not a worktree of this run."
            hint = "Move it away, keeping what you need from it. Then resume."
            raise CommandStoppedError(STATUS_UNRECOVERABLE, message, hint)
        private_folder(os.path.dirname(self.path))
        intent_file.touch()
        if branch:
            _remove_stale_lock(f"{self.git.common_directory}/refs/heads/{branch}")
            if self.git.resolve_commit(f"refs/heads/{branch}") is None:
                self.git.run_checked("update-ref", f"refs/heads/{branch}", start_commit)
            self.git.run_checked("worktree", "add", "-q", self.path, branch)
        else:
            self.git.run_checked("worktree", "add", "-q", "--detach", self.path, start_commit)
        self._git_directory = self._find_git_directory()
        self._write_metadata(_READY_MARKER, "")
        intent_file.unlink()

    def record_setup(self) -> None:
        """Keep the setup command's effects out of the change: exclude its new files, and revert its edits."""
        new_paths = split_paths(self._run_git("ls-files", "-z", "-o", "--directory", "--exclude-standard"))
        self._write_metadata(_SETUP_EXCLUDE_FILE, "".join(f"{build_exclude_pattern(path)}\n" for path in new_paths))
        if changed_paths := self._list_files("-m", "-d"):
            self._run_git("checkout-index", "-f", "-z", "--stdin", stdin=join_paths(changed_paths))

    def stage_changes(self, *, include_untracked: bool = True) -> str:
        """Stage the changes and return the tree. Paths are staged by name, as `git add` enters nested repositories."""
        _remove_stale_lock(f"{self._git_directory}/index")
        if deleted_paths := self._list_stageable_files("-d"):
            self._run_git("update-index", "--force-remove", "-z", "--stdin", stdin=join_paths(deleted_paths))
        flags = ("-m", "-o") if include_untracked else ("-m",)
        if paths := self._list_stageable_files(*flags):
            if filtered_paths := self.git.find_filtered_paths(paths):
                message = f"{filtered_paths[0]} needs a git filter, such as encryption, and the relay runs none."
                hint = f"Review it in {self.path}, commit it there, then resume."
                raise CommandStoppedError(STATUS_HUMAN_REQUIRED, message, hint)
            self._run_git("update-index", "--add", "--remove", "--replace", "-z", "--stdin", stdin=join_paths(paths))
        return self._run_git("write-tree")

    def list_untracked_paths(self) -> list[str]:
        """Return the untracked paths that are not excluded. A nested repository ends in a slash."""
        return self._list_files("-o")

    def list_uncommittable_paths(self) -> list[str]:
        """Return the ignored files and directories, and the nested repositories."""
        ignored_paths = split_paths(self._run_git("ls-files", "-z", "-o", "-i", "--directory", "--exclude-standard"))
        return ignored_paths + [path for path in self.list_untracked_paths() if path.endswith("/")]

    def get_head_ref(self) -> str:
        """Return the full name of the checked-out branch."""
        return self._run_git("rev-parse", "--symbolic-full-name", "HEAD")

    def is_dirty(self) -> bool:
        """Return whether the files or the index differ from HEAD."""
        if self._list_files("-m", "-d", "-o"):
            return True
        return self._run_git("write-tree") != self._run_git("rev-parse", "HEAD^{tree}")

    def check_out_tree(self, tree: str) -> None:
        """Replace the index and the files with `tree`. Unstaged changes are overwritten."""
        self._run_git("read-tree", "--reset", "-u", tree)

    def move_branch(self, branch: str, commit: str) -> None:
        """Point `branch` at `commit`, without touching the files."""
        _remove_stale_lock(f"{self.git.common_directory}/refs/heads/{branch}")
        _remove_stale_lock(f"{self._git_directory}/HEAD")
        self.git.run_checked("update-ref", "--create-reflog", "-m", "ab relay", f"refs/heads/{branch}", commit)

    def remove(self) -> None:
        """Delete the worktree and its git directory, including read-only subdirectories."""
        # `git worktree remove` would run `git status` in it, and `prune` would drop the user's unmounted worktrees.
        for directory in filter(None, (self.path, self._git_directory)):
            for parent, subdirectories, _ in os.walk(directory):
                for name in subdirectories:
                    if not os.path.islink(subdirectory := os.path.join(parent, name)):
                        os.chmod(subdirectory, 0o700)
            with suppress(FileNotFoundError):
                shutil.rmtree(directory)
        self._git_directory = None

    def _list_stageable_files(self, *flags: str) -> list[str]:
        return [path for path in self._list_files(*flags) if not path.endswith("/")]

    def _list_files(self, *flags: str) -> list[str]:
        exclude_flags = [f"--exclude={pattern}" for pattern in self._exclude_patterns]
        if self.is_set_up:
            exclude_flags.append(f"--exclude-from={self._git_directory}/{_SETUP_EXCLUDE_FILE}")
        output = self._run_git("ls-files", "-z", *flags, "--exclude-standard", *exclude_flags)
        return list(dict.fromkeys(split_paths(output)))

    def _run_git(self, *arguments: str, stdin: bytes = b"") -> str:
        assert self._git_directory is not None, "the worktree must be created first"
        env = {"GIT_DIR": self._git_directory, "GIT_WORK_TREE": self.path}
        return self.git.get_output(*arguments, stdin=stdin, env=env, cwd=self.path)

    def _has_metadata(self, name: str) -> bool:
        return self._git_directory is not None and os.path.exists(f"{self._git_directory}/{name}")

    def _write_metadata(self, name: str, text: str) -> None:
        Path(f"{self._git_directory}/{name}").write_text(text, encoding="utf-8", errors="surrogateescape")

    def _find_git_directory(self) -> str | None:
        """Return git's administrative directory for the worktree, found from the repository's side."""
        root = os.path.join(self.git.common_directory, "worktrees")
        for name in os.listdir(root) if os.path.isdir(root) else ():
            directory = os.path.join(root, name)
            with suppress(OSError):
                link = read_text(f"{directory}/gitdir").strip()
                if os.path.normpath(os.path.join(directory, link)) == f"{self.path}/.git":
                    return directory
        return None


def _remove_stale_lock(path: str) -> None:
    """Only the holder of the run's lock writes `path`, so an existing git lock was left by a killed process."""
    with suppress(FileNotFoundError):
        os.unlink(f"{path}.lock")
