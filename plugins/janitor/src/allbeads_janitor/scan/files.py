"""Lists and reads a repository's source files, excluding vendored and generated ones."""

import codecs
import os
import re
from collections.abc import Iterator, Mapping
from tempfile import TemporaryDirectory

from allbeads.errors import AbError
from allbeads.files import read_file
from allbeads.git import Git
from allbeads.repository import find_enclosing_checkout

_MAX_FILE_BYTES = 1 << 20
_GIT_TIMEOUT = 300
_LINGUIST_EXCLUDES = tuple(
    f":(exclude,attr:linguist-{kind}{value})" for kind in ("vendored", "generated") for value in ("", "=true")
)
_VENDORED = re.compile(
    r"/(?:node_modules|bower_components|_?vendor(?:ed|s)?|third[_-]?party|3rdparty|_?extern|site-packages|\.?venv"
    r"|\.tox|\.yarn|pods|godeps)/"
)
_GENERATED = re.compile(
    r"^/(?:build|out|target|coverage)/|/(?:dist|_*generated_*|__pycache__|__snapshots__|\.next|[^/]+\.(?:egg|dist)-info)/"
    r"|(?:[.-]min\.(?:js|css)|\.bundle\.js|\.map|\.lock|-lock\.(?:json|yaml)|/go\.sum|_pb2(?:_grpc)?\.pyi?|\.pb\.\w+"
    r"|\.generated\.\w+|\.designer\.cs|\.svg|\.pot?)$"
)
_GENERATED_HEADER = re.compile(
    r"(?im)^[ \t]*(?:#|//|/?\*|<!--|--|\"\"\").{0,100}?"
    r"(?:@generated\b|generated\b.{0,100}\bdo not (?:edit|modify)|do not edit\b.{0,100}generated\b"
    r"|(?:file|code) (?:is|was|has been) (?:auto(?:matically)?[- ]?)?generated|auto-?generated (?:file|code|by|from))"
)


class SkippedFileError(Exception):
    """A file is excluded from the scan. The argument is the reason."""


def list_files(directory: str, env: Mapping[str, str]) -> bytes:
    """Return the `git ls-files` output for the tracked and unignored files in `directory`, for `iter_paths`.

    Outside a checkout, a temporary empty repository applies git's ignore rules. Raises `AbError` in a sparse checkout.
    """
    git = Git(
        directory,
        {name: value for name, value in env.items() if not name.startswith("GIT_") or "_CONFIG" in name},
        allow_pathspec_magic=True,
        allow_drivers=True,
        timeout=_GIT_TIMEOUT,
    )

    def run_git(*args: str) -> bytes:
        result = git.run(*args)
        if result.code:
            raise AbError(f"git can't list the files of {directory}: {result.complaint}", "Run `git status` there.")
        return result.out

    arguments = [
        "ls-files",
        "-tz",
        "--cached",
        "--others",
        "--deduplicate",
        "--exclude-standard",
        "--",
        *_LINGUIST_EXCLUDES,
    ]
    if find_enclosing_checkout(directory):
        output = run_git(*arguments)
    else:
        with TemporaryDirectory(prefix="allbeads-janitor-") as git_directory:
            run_git("init", "-q", "--bare", "--template=", git_directory)
            output = run_git(f"--git-dir={git_directory}", "--work-tree=.", *arguments)
    # The tag S means skip-worktree. Findings in a file that is not checked out would appear to be fixed.
    for match in re.finditer(rb"(?:^|\0)S ([^\0]+)", output):
        if not os.path.lexists(os.path.join(directory, os.fsdecode(match[1]))):
            hint = "The Janitor needs a full checkout. Run `git sparse-checkout disable`."
            raise AbError(f"{directory} is a sparse checkout.", hint)
    return output


def iter_paths(git_output: bytes) -> Iterator[str]:
    """Yield the paths in the result of `list_files`, except stores, which contain the Janitor's reports."""
    paths = (os.fsdecode(entry[1]) for entry in re.finditer(rb". ([^\0]+)\0", git_output))
    return (path for path in paths if "/.beads/" not in f"/{path}" and not path.startswith("beads/shadow/"))


def read_source_file(directory: str, path: str) -> str:
    """Return the text of a file with LF line endings. Raises `SkippedFileError` unless it is first-party source."""
    lowercase_path = f"/{path.lower()}"
    if _VENDORED.search(lowercase_path):
        raise SkippedFileError("vendored")
    if _GENERATED.search(lowercase_path):
        raise SkippedFileError("generated")
    full_path = os.path.join(directory, path)
    if os.path.islink(full_path):
        raise SkippedFileError("linked")
    try:
        data = read_file(full_path, _MAX_FILE_BYTES)
    except FileNotFoundError, NotADirectoryError:
        raise SkippedFileError("deleted") from None
    except IsADirectoryError, AbError:
        raise SkippedFileError("vendored" if os.path.isdir(full_path) else "too large") from None
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = data.decode("utf-16" if is_utf16 else "utf-8-sig", "replace")
    if "\0" in text:
        raise SkippedFileError("binary")
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    head = text[:1500]
    is_minified = lowercase_path.endswith(("js", ".css")) and len(text) > 2000 + 200 * text.count("\n")
    if is_minified or ("generated" in head.lower() and _GENERATED_HEADER.search(head)):
        raise SkippedFileError("generated")
    return text
