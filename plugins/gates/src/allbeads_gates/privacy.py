"""Detection and redaction of data that must not leave this machine: secrets, and paths in a home directory."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from allbeads.host import Host
from allbeads.identity import list_secret_variables
from allbeads.protocols.gates import Submission
lazy from allbeads_gates.secrets import find_secrets, get_line_indexes

_SECRET_VARIABLE_PATTERN = re.compile(r"(?i)(?:token|secret|password|passwd|(?:api|access|private|secret)_?key|_pat)$")
_MIN_SECRET_LENGTH = 12
_HOME_PATH_PATTERN = re.compile(
    r"(?:(?<![\w.~})\]-])/(?:home|Users)/|\b[A-Za-z]:\\{1,2}Users\\{1,2})(?P<user>\w[\w.-]{0,40})[/\\]"
)
_GENERIC_USER_PATTERN = re.compile(
    r"(?i)user\d?|user_?name|name|me|you|your.*|my.*|some.*|example.*|foo|test.*|shared|public|default"
    r"|app|appuser|node|runner|ubuntu|vscode|linuxbrew|jovyan|circleci|nonroot|vagrant|ec2-user|git"
)
"""Placeholders, and the accounts of well-known container images."""
_PRIVATE_KEY_PATTERN = re.compile(r"(?s)(-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,9}-----).*?(?=-----END |\Z)")
_MASK = "(masked)"
_SECRET_DESCRIPTIONS = frozendict(
    {
        "AWS Access Key": "an AWS key",
        "Basic Auth Credentials": "a password in a URL",
        "Private Key": "a private key",
        "Secret Keyword": "a password or key",
        "Token": "a token",
    }
)


def find_private_data(host: Host, text: str) -> list[str]:
    """Return a description, such as "an AWS key", of each kind of private data in `text`. No value is included."""
    return list(dict.fromkeys(finding.description for finding in _Scanner(host).scan_private_data("", text)))


def find_leaks(host: Host, submission: Submission) -> list[str]:
    """Return the location and description of the private data in the summary, file names and added lines."""
    scanner = _Scanner(host)
    leaks = [f"the summary: {finding.description}" for finding in scanner.scan_private_data("", submission.message)]
    file_names = "\n".join(path for path in submission.changed_paths if path in submission.added_lines)
    leaks += [f"a file's name: {finding.description}" for finding in scanner.scan_secrets("", file_names)]
    for path, lines in submission.added_lines.items():
        for finding in sorted(scanner.scan_private_data(path, "\n".join(line for _, line in lines))):
            line_number, _ = lines[finding.line_index]
            leaks.append(f"{path}, line {line_number}: {finding.description}")
    return list(dict.fromkeys(leaks))


def redact_secrets(host: Host, text: str) -> str:
    """Return `text` with its secrets masked."""
    scanner = _Scanner(host)
    for value in scanner.environment_secrets:
        text = text.replace(value, _MASK)
    text = _PRIVATE_KEY_PATTERN.sub(rf"\1{_MASK}", text)
    lines = text.split("\n")
    for finding in scanner.scan_secrets("", text):
        # The whole line is replaced, because a detector may match only the start of a secret.
        lines[finding.line_index] = f"(a line with {finding.description} was masked)"
    return "\n".join(lines)


class _Finding(NamedTuple):
    """A line that contains private data."""

    line_index: int
    description: str


class _Scanner:
    """Scans text with the generic detectors, and for this host's own secrets and directories."""

    def __init__(self, host: Host) -> None:
        names = {*filter(_SECRET_VARIABLE_PATTERN.search, host.env), *list_secret_variables(host)}
        values = {host.env.get(name, "").strip() for name in names}
        secrets = (value for value in values if len(value) >= _MIN_SECRET_LENGTH and not value.startswith("/"))
        # Longest first, so that masking a secret never leaves the rest of one that contains it.
        self.environment_secrets = sorted(secrets, key=len, reverse=True)
        # A top-level home such as /root or /app identifies nobody, and is common in Dockerfiles.
        directories = [path for path in (host.paths.home.rstrip("/"), host.paths.state) if path.count("/") > 1]
        self._directory_patterns = [
            re.compile(rf"{escaped}(?<![\w.-]{escaped})(?![\w-])") for escaped in map(re.escape, directories)
        ]

    def scan_private_data(self, path: str, text: str) -> Iterator[_Finding]:
        yield from self.scan_secrets(path, text)
        offsets = [match.start() for pattern in self._directory_patterns for match in pattern.finditer(text)]
        if "/home/" in text or "Users" in text:
            matches = _HOME_PATH_PATTERN.finditer(text)
            offsets += [match.start() for match in matches if not _GENERIC_USER_PATTERN.fullmatch(match["user"])]
        for line_index in get_line_indexes(text, offsets).values():
            yield _Finding(line_index, "a path in a home directory")

    def scan_secrets(self, path: str, text: str) -> Iterator[_Finding]:
        # Pragmas are ignored because an agent could add one to exempt its own leak.
        for secret in find_secrets(path, text, honor_pragmas=False):
            article = "an" if secret.kind[0] in "AEIO" else "a"
            yield _Finding(secret.line_number - 1, _SECRET_DESCRIPTIONS.get(secret.kind, f"{article} {secret.kind}"))
        present_secrets = (value for value in self.environment_secrets if value in text)
        offsets = [match.start() for value in present_secrets for match in re.finditer(re.escape(value), text)]
        for line_index in get_line_indexes(text, offsets).values():
            yield _Finding(line_index, "a secret from your environment")
