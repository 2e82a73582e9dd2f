"""Detection of hard-coded secrets with the detectors of detect-secrets.

Only their `analyze_string` method is called, which matches patterns and never verifies a secret over the network. For
speed, each detector scans only the text around its trigger strings.
"""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from detect_secrets.filters.heuristic import is_sequential_string, is_templated_secret
from detect_secrets.plugins import keyword
from detect_secrets.plugins.artifactory import ArtifactoryDetector
from detect_secrets.plugins.aws import AWSKeyDetector
from detect_secrets.plugins.azure_storage_key import AzureStorageKeyDetector
from detect_secrets.plugins.base import BasePlugin, RegexBasedDetector
from detect_secrets.plugins.basic_auth import BasicAuthDetector
from detect_secrets.plugins.discord import DiscordBotTokenDetector
from detect_secrets.plugins.github_token import GitHubTokenDetector
from detect_secrets.plugins.gitlab_token import GitLabTokenDetector
from detect_secrets.plugins.jwt import JwtTokenDetector
from detect_secrets.plugins.mailchimp import MailchimpDetector
from detect_secrets.plugins.npm import NpmDetector
from detect_secrets.plugins.openai import OpenAIDetector
from detect_secrets.plugins.private_key import PrivateKeyDetector
from detect_secrets.plugins.pypi_token import PypiTokenDetector
from detect_secrets.plugins.sendgrid import SendGridDetector
from detect_secrets.plugins.slack import SlackDetector
from detect_secrets.plugins.square_oauth import SquareOAuthDetector
from detect_secrets.plugins.stripe import StripeDetector
from detect_secrets.plugins.telegram_token import TelegramBotTokenDetector
from detect_secrets.plugins.twilio import TwilioKeyDetector

from allbeads_gates.file_types import is_sample_path, is_test_path


class DetectedSecret(NamedTuple):
    """A secret, and the 1-based line on which it occurs."""

    line_number: int
    kind: str
    value: str
    """It must never be displayed, stored or hashed."""
    is_heuristic: bool
    """True if only the surrounding text, not the value's format, suggests a secret."""


class _ApiKeyDetector(RegexBasedDetector):
    """Detects the API key formats that detect-secrets 1.5 lacks."""

    secret_type = "API Key"
    denylist = (re.compile(r"\b(?:sk-ant-[\w-]{40,}|github_pat_\w{40,}|AIza[\w-]{35}\b|npm_[A-Za-z0-9]{36}\b)"),)


class _TokenDetector(RegexBasedDetector):
    """Detects values labelled `token`, which the keyword detector omits as too common. Only random values count."""

    secret_type = "Token"
    denylist = (
        re.compile(
            r"""(?i)(?:(?<!page)(?<!page_)token["']?\s{0,9}[:=]\s{0,9}["']?|bearer )([\w+/=-]{20,})(?![\w(.])"""
        ),
    )


_KEYWORD_DETECTOR = keyword.KeywordDetector()
_URL_DETECTOR = BasicAuthDetector()
_TOKEN_DETECTOR = _TokenDetector()
_PRIVATE_KEY_DETECTOR = PrivateKeyDetector()
_AWS_DETECTOR = AWSKeyDetector()
_GENERIC_DETECTOR_TYPES = (keyword.KeywordDetector, BasicAuthDetector, _TokenDetector)
"""These match a value by its context. The other detectors match a specific format."""
_DETECTOR_TRIGGERS: tuple[tuple[BasePlugin, tuple[str, ...]], ...] = (
    (_PRIVATE_KEY_DETECTOR, ("private key", "putty-user")),
    (_AWS_DETECTOR, ("akia", "asia", "abia", "acca", "a3t", "aws")),
    (AzureStorageKeyDetector(), ("accountkey=",)),
    (GitHubTokenDetector(), ("ghp_", "gho_", "ghu_", "ghs_", "ghr_")),
    (GitLabTokenDetector(), ("glpat-", "gldt-", "glrt-", "glptt-", "glcbt-", "gloas-")),
    (SlackDetector(), ("xox", "hooks.slack")),
    (StripeDetector(), ("k_live_",)),
    (OpenAIDetector(), ("t3blbkfj",)),
    (NpmDetector(), ("_authtoken",)),
    (PypiTokenDetector(), ("pypi-age",)),
    (SendGridDetector(), ("sg.",)),
    (SquareOAuthDetector(), ("sq0csp-",)),
    (MailchimpDetector(), ("-us",)),
    (TelegramBotTokenDetector(), (":aa",)),
    (DiscordBotTokenDetector(), ("discord",)),
    (TwilioKeyDetector(), ("twilio",)),
    (ArtifactoryDetector(), ("akcp",)),
    (JwtTokenDetector(), ("eyj",)),
    (_ApiKeyDetector(), ("sk-ant-", "github_pat_", "aiza", "npm_")),
    (_URL_DETECTOR, ("://",)),
    (_KEYWORD_DETECTOR, ("key", "pass", "pwd", "secret", "contrase")),
    (_TOKEN_DETECTOR, ("token", "bearer ")),
)
_WINDOW_RADIUS = 300
"""The characters scanned on either side of a trigger. Some patterns take quadratic time on a long line."""
_KEYWORD_PATTERN = re.compile(keyword.DENYLIST_REGEX.lower())
_CONFIG_PATH_PATTERN = re.compile(r"(?i)(?:\.(?:ya?ml|ini|cfg|conf|properties|env)|(?:^|/)\.env\.\w+|(?:^|/)\.\w+rc)$")
_SCRIPT_PATH_PATTERN = re.compile(
    r"(?i)(?:\.(?:(?:ba|z|k|c|fi)?sh|bat|cmd|mk|service|dockerfile)"
    r"|(?:^|/)(?:(?:docker|container|make|just|proc)file(?:[.-][\w.-]+)?|\.\w*profile|\.zshenv|crontab))$"
)
_SHEBANG_PATTERN = re.compile(r"\ufeff?#!.{0,80}\b(?:ba|z|k|da|fi)?sh\b")
_EXPORT_PATTERN = re.compile(r"\b(?:export|ENV|ARG)[ \t]+\w+=")
_SPACED_ASSIGNMENT_PATTERN = re.compile(r"(?i)^\W*(?:ENV|setenv|set(?: -\w+)+)[ \t]+(\w+)[ \t]+")
_SHELL_ASSIGNMENT_PATTERN = re.compile(r"""\b(\w+)(?=(?:=|[ \t]+\??=[ \t]+)(?:["'](?=\S+["']))?([^\s"'`;&|\\]+))""")
_KEY_BODY_PATTERN = re.compile(r"[A-Za-z0-9+/]{40}")
_TOKEN_REMAINDER_PATTERN = re.compile(r"[\w+/=.-]*")
_PLACEHOLDER_PATTERN = re.compile(r"(?i)example|x{5}|\*{3}|\.{3}|your[_-]|change_?-?me|placeholder|dummy|redacted|0{8}")
_EXPRESSION_PATTERN = re.compile(
    r"\s|^[$%/~.<\[(-]|[$#]\{|\{\{|%[(s]|\{\w*\}|://|\w[(\[].*[)\]]|\.(?:pem|key|json|txt)$"
)
_SECRET_ASSIGNMENT_PATTERN = re.compile(r"""(?:password|passwd|pwd|pass|secret|key)\d?["'\]]*\s*[:=!]""")
_IDENTIFIER_PATTERN = re.compile(
    r"[A-Za-z]*(?:[_.:/@-][A-Za-z]*)+|[A-Z]+|[a-z]{1,7}|[A-Za-z][a-z]*(?:[A-Z][a-z]+)+|[A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+|[a-z]+(?:[_.-][a-z]+\d{0,3})+"
)
_DUMMY_VALUE_PATTERN = re.compile(
    r"(?i)pass|pwd|secret|token|key|^(?:foo|bar|test|none|null|true|false|user|string|hidden|required|include)"
)


def find_secrets(path: str, text: str, *, honor_pragmas: bool = True) -> list[DetectedSecret]:
    """Return at most one secret for each line of `text`.

    `path` only determines the file type. With `honor_pragmas`, lines marked `allowlist secret` are skipped.
    """
    lowercase_text = text.encode("ascii", "replace").lower().decode()  # `str.lower` can change the length
    is_sample = is_test_path(path) or is_sample_path(path)
    is_config = bool(_CONFIG_PATH_PATTERN.search(path))
    is_script = is_config or bool(_SCRIPT_PATH_PATTERN.search(path) or _SHEBANG_PATTERN.match(text))
    matches_by_offset: dict[int, tuple[str, str, bool]] = {}
    for detector, triggers in _DETECTOR_TRIGGERS:
        for start, end in _find_windows(lowercase_text, triggers):
            if honor_pragmas and "allowlist secret" in lowercase_text[start:end]:
                continue
            if detector is _KEYWORD_DETECTOR and not _KEYWORD_PATTERN.search(lowercase_text, start, end):
                continue
            if detector is _PRIVATE_KEY_DETECTOR and not _KEY_BODY_PATTERN.search(text, start, end + 200):
                continue
            snippets = [text[start:end]]
            if detector is _KEYWORD_DETECTOR and (is_script or _EXPORT_PATTERN.search(text, start, end)):
                snippets += _quote_shell_assignments(text[start:end])
            for snippet in snippets:
                for value in _extract_values(detector, snippet, is_config=is_config):
                    is_heuristic = isinstance(detector, _GENERIC_DETECTOR_TYPES) and not is_random_string(value)
                    if is_heuristic and (is_sample or not _is_plausible_password(detector, value, snippet)):
                        continue
                    if _is_literal_value(detector, value):
                        matches_by_offset.setdefault(start, (str(detector.secret_type), value, is_heuristic))
    secrets_by_line: dict[int, DetectedSecret] = {}
    for offset, line_index in get_line_indexes(text, matches_by_offset).items():
        secrets_by_line.setdefault(line_index, DetectedSecret(line_index + 1, *matches_by_offset[offset]))
    return list(secrets_by_line.values())


def is_random_string(value: str) -> bool:
    """Return whether `value` alternates between lowercase, uppercase and digits far more often than an identifier."""
    transition_count = len(re.findall(r"[a-z](?=[A-Z\d])|[A-Z](?=\d)|\d(?=[A-Za-z])", value))
    return len(value) >= 16 and transition_count >= len(value) / 5


def get_line_indexes(text: str, offsets: Iterable[int]) -> dict[int, int]:
    """Map each offset, in ascending order, to the 0-based index of its line. `text` is scanned only once."""
    line_indexes = {}
    line_index = 0
    previous_offset = 0
    for offset in sorted(offsets):
        line_index += text.count("\n", previous_offset, offset)
        line_indexes[offset] = line_index
        previous_offset = offset
    return line_indexes


def _find_windows(text: str, triggers: tuple[str, ...]) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each line that contains a trigger. A long line yields overlapping parts."""
    for trigger in triggers:
        offset = text.find(trigger)
        while offset >= 0:
            min_start = max(0, offset - _WINDOW_RADIUS)
            max_end = offset + 2 * _WINDOW_RADIUS
            start = max(text.rfind("\n", min_start, offset) + 1, min_start)
            line_end = text.find("\n", offset, max_end)
            yield start, line_end if line_end >= 0 else max_end
            offset = text.find(trigger, line_end if line_end >= 0 else offset + _WINDOW_RADIUS)


def _quote_shell_assignments(line: str) -> list[str]:
    """Return each assignment in `line` as `NAME="value"`, because the keyword detector matches only quoted values."""
    normalized = _SPACED_ASSIGNMENT_PATTERN.sub(r"\1=", line.replace(":=", "="))
    return [f'{name}="{value}"' for name, value in _SHELL_ASSIGNMENT_PATTERN.findall(normalized)]


def _extract_values(detector: BasePlugin, line: str, *, is_config: bool) -> Iterator[str]:
    if detector is _KEYWORD_DETECTOR:
        patterns = keyword.CONFIG_DENYLIST_REGEX_TO_GROUP if is_config else None
        line = re.sub(r"(\w{64})\w+", r"\1", line.replace(":=", "="))  # the patterns backtrack on long words
        for value in _KEYWORD_DETECTOR.analyze_string(line, patterns):
            yield value.partition(" #")[0].strip()
        return
    for value in detector.analyze_string(line):
        if isinstance(detector, _GENERIC_DETECTOR_TYPES):
            yield value
            continue
        offset = line.find(value)
        if detector is _AWS_DETECTOR and line[offset - 1 : offset].isalnum():
            continue  # the prefixes of AWS keys also occur inside hex and base64 data
        # Some detectors return only the start of a token.
        remainder = _TOKEN_REMAINDER_PATTERN.match(line, offset + len(value))
        yield value + (remainder[0] if remainder else "")


def _is_literal_value(detector: BasePlugin, value: str) -> bool:
    """Return False for a placeholder, a template or an expression."""
    if _PLACEHOLDER_PATTERN.search(value):
        return False
    if not isinstance(detector, _GENERIC_DETECTOR_TYPES):
        return True
    return not (
        len(value) < 6 or _EXPRESSION_PATTERN.search(value) or is_templated_secret(value) or is_sequential_string(value)
    )


def _is_plausible_password(detector: BasePlugin, value: str, line: str) -> bool:
    """Judge a non-random value. `PASSWORD_FIELD = "password1"` and `update_password = "always"` are not passwords."""
    if detector is _TOKEN_DETECTOR or (not re.search(r"\d", value) and _DUMMY_VALUE_PATTERN.search(value)):
        return False
    if detector is _URL_DETECTOR:
        return True
    return bool(_SECRET_ASSIGNMENT_PATTERN.search(line.lower())) and not _IDENTIFIER_PATTERN.fullmatch(value)
