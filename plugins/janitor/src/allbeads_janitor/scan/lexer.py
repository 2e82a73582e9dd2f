"""A minimal lexer that separates comments and strings from code, and finds TODO markers and eval calls with it."""

import re
from collections.abc import Iterator
from typing import NamedTuple

# Each token pattern is bounded or extends to the end of the file, so an unterminated token cannot cause quadratic time.
_QUOTED = r""""(?:[^"\\\n]|\\.){0,1000}+"|'(?:[^'\\\n]|\\.){0,1000}+'"""
_CHARACTER_OR_QUOTED = r"""'(?:[^'\\\n]|\\.)'|"(?:[^"\\\n]|\\.){0,1000}+\""""
_TRIPLE_QUOTED = r'""".*?(?:"""|\Z)' + r"|'''.*?(?:'''|\Z)"
_BACKTICKS = r"`(?:[^`\\]|\\.)*+`?"
_REGEX_LITERAL = r"[(,=:!&|?][ \t]?/(?![/*])(?:[^/\\\n\[]|\\.|\[(?:[^\]\\\n]|\\.){0,200}+\]){1,300}+/"
_BLOCK_COMMENT = r"/\*.*?(?:\*/|\Z)"
_C_COMMENT = rf"//[^\n]*|{_BLOCK_COMMENT}"
_HASH_COMMENT = r"(?<![^\s;])#[^\n]*"
_HTML_COMMENT = r"<!--.*?(?:-->|\Z)"
_EVAL = r"(?<![\w.$>:-])eval(?=\s?\()"

_MARKERS = ("TODO", "FIXME", "HACK")
# An uppercase marker may also follow a sentence. A lowercase one needs a colon or an @ to differ from an ordinary word.
_MARKED_COMMENT = re.compile(
    r"(?m)(?:^[ \t#/*<!-]{0,200}+|[.;#/-] )(?:@?(TODO|FIXME|HACK)\b(?![./,-]\w|[/,])|(?i:@(todo|fixme)\b"
    r"|(todo|fixme|hack)(?= ?[:(])))([^\n]*)"
)
_NEXT_COMMENT_LINE = re.compile(r"\n[ \t]*(?:#|//|\*(?!/))[ \t-]*([^\n]*)")
_DEFINITION = re.compile(r"\b(?:def|function|async|static)\s+$")
_METHOD_OR_CONSTANT = re.compile(r"""\(\s*(?:\)|(["'])[^"'\n]*\1\s*\))|\([\w\s,:]*\)\s*\{""")


class Language(NamedTuple):
    """The lexical rules of a language."""

    name: str
    """Empty if its files are not expected to have tests."""
    token_pattern: re.Pattern[str]
    """Matches each string and, in the group `comment`, each comment."""
    eval_pattern: re.Pattern[str] | None


class MarkedComment(NamedTuple):
    """A comment with a TODO, FIXME or HACK marker."""

    line: int
    marker: str
    text: str
    continuation: str
    """The next line, if the sentence continues there."""


def _define_language(name: str, comments: str, strings: str = _QUOTED, eval_pattern: str = "") -> Language:
    token_pattern = re.compile(f"(?P<comment>{comments})|{strings}", re.DOTALL)
    return Language(name, token_pattern, re.compile(eval_pattern) if eval_pattern else None)


def _define_c_like(name: str) -> Language:
    return _define_language(name, _C_COMMENT, f"{_TRIPLE_QUOTED}|{_CHARACTER_OR_QUOTED}")


def _define_javascript_like(name: str, comments: str = _C_COMMENT) -> Language:
    eval_pattern = rf"{_EVAL}|\b(?:window|global|globalThis)\.eval(?=\()|\bnew Function(?=\()"
    return _define_language(name, comments, f"{_QUOTED}|{_BACKTICKS}|{_REGEX_LITERAL}", eval_pattern)


_LANGUAGE_DEFINITIONS = frozendict(
    {
        "py": _define_language(
            "Python", r"#[^\n]*", f"{_TRIPLE_QUOTED}|{_QUOTED}", r"(?<![\w.])(?:eval|exec)(?=\s?\()"
        ),
        "js jsx mjs cjs": _define_javascript_like("JavaScript"),
        "ts tsx mts cts": _define_javascript_like("TypeScript"),
        "vue svelte html htm": _define_javascript_like("", f"{_HTML_COMMENT}|(?<!:){_C_COMMENT}"),
        "go": _define_language("Go", _C_COMMENT, f"{_QUOTED}|`[^`]*+`?"),
        "rs": _define_c_like("Rust"),
        "java": _define_c_like("Java"),
        "kt": _define_c_like("Kotlin"),
        "scala": _define_c_like("Scala"),
        "swift": _define_c_like("Swift"),
        "cs": _define_c_like("C#"),
        "c": _define_c_like("C"),
        "cc cpp cxx": _define_c_like("C++"),
        "dart": _define_language("Dart", _C_COMMENT, f"{_TRIPLE_QUOTED}|{_QUOTED}"),
        "rb": _define_language("Ruby", _HASH_COMMENT, eval_pattern=r"(?<![\w.:])eval(?=\(| [\w@\"'])"),
        "php": _define_language("PHP", f"{_C_COMMENT}|{_HASH_COMMENT}", eval_pattern=_EVAL),
        "ex exs": _define_language("Elixir", _HASH_COMMENT, f"{_TRIPLE_QUOTED}|{_QUOTED}", r"\bCode\.eval_string\b"),
        "h hpp m mm css scss less proto gradle groovy kts zig": _define_language("", _C_COMMENT),
        "sh bash zsh": _define_language("", _HASH_COMMENT, eval_pattern=r"(?<![\w.-])eval(?= \"?\$[{\w])"),
        "pyi pyx pl pm r ps1 yml yaml toml ini cfg conf env properties mk cmake rake": _define_language(
            "", _HASH_COMMENT
        ),
        "makefile dockerfile": _define_language("", _HASH_COMMENT),
        "tf hcl": _define_language("", f"{_HASH_COMMENT}|{_C_COMMENT}"),
        "sql lua hs": _define_language("", rf"--[^\n]*|{_BLOCK_COMMENT}"),
        "md xml": _define_language("", _HTML_COMMENT, r"```.*?(?:```|\Z)"),
    }
)
_LANGUAGES_BY_EXTENSION = frozendict(
    (extension, language) for extensions, language in _LANGUAGE_DEFINITIONS.items() for extension in extensions.split()
)


def detect_language(path: str) -> Language | None:
    """Return the language for the extension of `path`, or for its file name if it has no extension."""
    return _LANGUAGES_BY_EXTENSION.get(path.rpartition("/")[2].rpartition(".")[2].lower())


def find_marked_comments(language: Language, text: str) -> Iterator[MarkedComment]:
    """Yield each TODO, FIXME and HACK comment in `text`."""
    lowercase_text = text.lower()
    if not any(marker.lower() in lowercase_text for marker in _MARKERS):
        return
    line, offset = 1, 0
    for token in language.token_pattern.finditer(text):
        for match in _MARKED_COMMENT.finditer(token["comment"] or ""):
            start = token.start() + match.start()
            line += text.count("\n", offset, start)
            offset = start
            comment = re.sub(r"(?:\*/|-->).*", "", match[4]).strip(" \t:-")
            continuation = ""
            next_line = _NEXT_COMMENT_LINE.match(text, token.start() + match.end())
            if next_line and (not comment or (next_line[1][:1].islower() and comment[-1] not in ".?!")):
                continuation = next_line[1]
            yield MarkedComment(line, (match[1] or match[2] or match[3]).upper(), comment, continuation)


def find_eval_calls(language: Language, text: str) -> Iterator[tuple[int, str]]:
    """Yield the line number and function name of each call that evaluates text as code, but never its arguments."""
    pattern = language.eval_pattern
    if not (pattern and any(keyword in text for keyword in ("eval", "exec", "new Function")) and pattern.search(text)):
        return
    tokens = language.token_pattern.finditer(text)
    token = next(tokens, None)
    line, offset = 1, 0
    for call in pattern.finditer(text):
        start = call.start()
        while token and token.end() <= start:
            token = next(tokens, None)
        is_code = not token or start < token.start()
        is_harmless = _METHOD_OR_CONSTANT.match(text, call.end(), call.end() + 300)
        if is_code and not is_harmless and not _DEFINITION.search(text, max(0, start - 20), start):
            line += text.count("\n", offset, start)
            offset = start
            yield line, call[0]


def find_prose_lines(language: Language, text: str) -> set[int]:
    """Return the numbers of the inner lines of multi-line strings and comments, where documentation has examples."""
    lines: set[int] = set()
    line, offset = 1, 0
    for token in language.token_pattern.finditer(text):
        line += text.count("\n", offset, token.start())
        offset = token.start()
        lines.update(range(line + 1, line + token[0].count("\n")))
    return lines
