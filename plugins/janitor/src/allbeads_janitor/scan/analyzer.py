"""Analyzes a batch of files. This code runs in worker processes."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from allbeads.screen import printable
from allbeads_gates.api import find_secrets, is_sample_path, is_test_path
from allbeads_janitor.scan.coverage_heuristics import extract_referenced_names, extract_testable_names
from allbeads_janitor.scan.files import SkippedFileError, read_source_file
from allbeads_janitor.scan.lexer import detect_language, find_eval_calls, find_marked_comments, find_prose_lines
from allbeads_janitor.scan.redaction import REDACTED_TEXT, extract_secret_word, redact_comment

_MAX_FINDINGS_PER_FILE = 500


class Finding(NamedTuple):
    """One problem in a repository. It never contains a secret, or a value derived from one."""

    kind: str
    path: str
    line: int
    """The line number or, for an untested file, the line count."""
    label: str
    quote: str = ""
    sequel: str = ""
    """The continuation line of a comment. It is displayed, but is not part of the fingerprint."""


@dataclass
class BatchResult:
    """The result of analyzing one batch of files."""

    file_count: int
    findings: list[Finding] = field(default_factory=list)
    untested_candidates: list[tuple[Finding, list[str]]] = field(default_factory=list)
    """Findings to report unless a test references one of the accompanying names."""
    referenced_names: set[str] = field(default_factory=set)
    secret_words: set[str] = field(default_factory=set)
    skip_counts: Counter[str] = field(default_factory=Counter)
    read_errors: list[str] = field(default_factory=list)


def analyze_batch(directory: str, paths: list[str]) -> BatchResult:
    """Analyze the files at `paths`, which are relative to `directory`."""
    result = BatchResult(len(paths))
    for path in paths:
        try:
            text = read_source_file(directory, path)
        except SkippedFileError as reason:
            result.skip_counts[str(reason)] += 1
        except OSError as error:
            result.skip_counts["unreadable"] += 1
            result.read_errors.append(f"{path}: {error.strerror}")
        else:
            _analyze_file(result, printable(path), text)
    return result


def _analyze_file(result: BatchResult, path: str, text: str) -> None:
    is_production = not (is_test_path(path) or is_sample_path(path))
    secrets = find_secrets(path, text)
    result.secret_words.update(extract_secret_word(secret.value) for secret in secrets)
    language = detect_language(path)
    prose_lines = find_prose_lines(language, text) if language and secrets else set()
    findings = []
    for secret in secrets:
        is_example = not is_production or (secret.is_heuristic and secret.line_number in prose_lines)
        findings.append(Finding("test-secrets" if is_example else "secrets", path, secret.line_number, secret.kind))
    if language:
        secret_lines = {secret.line_number for secret in secrets}
        for line, marker, comment, continuation in find_marked_comments(language, text):
            quotes = redact_comment(comment), redact_comment(continuation)
            last_line = line + 1 if continuation else line
            if REDACTED_TEXT in quotes or secret_lines & {line, last_line}:
                quotes = REDACTED_TEXT, ""
            findings.append(Finding("todo" if marker == "TODO" else "fixme", path, line, marker, *quotes))
        if is_production:
            findings += (Finding("eval", path, line, name) for line, name in find_eval_calls(language, text))
        if language.name and is_test_path(path):
            result.referenced_names |= extract_referenced_names(path, text)
        elif language.name and is_production and (names := extract_testable_names(path, text)):
            result.untested_candidates.append((Finding("untested", path, text.count("\n"), language.name), names))
    result.findings += findings[:_MAX_FINDINGS_PER_FILE]
