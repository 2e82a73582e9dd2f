"""Parses the documentation into fenced blocks, inline code, links and command lines."""

import re
import shlex
import tempfile
from functools import cache
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt

from allbeads.hooks import GROUPS
from allbeads.testing import User

ROOT = Path(__file__).parents[2]
PAGES = ["README.md", *sorted(f"docs/{path.name}" for path in (ROOT / "docs").glob("*.md"))]
_SHELL_LANGUAGES = ("", "sh", "bash", "shell", "console")
_OPERATORS = {"&&", "||", ";", "|", "(", ")", "&", ">", ">>"}


class CommandLine(NamedTuple):
    """One invocation of `ab`. `argv` excludes the program name; for `ask` it starts with "ask"."""

    argv: list[str]
    env: dict[str, str]
    stdin_path: str

    def __str__(self):
        return " ".join(self.argv)


@cache
def load_commands():
    with tempfile.TemporaryDirectory() as home:
        plugins = User(Path(home)).host().plugins
        return {
            command.name: command for command in map(plugins.load_command, plugins.list_entries(GROUPS["ab_commands"]))
        }


def resolve_command(argv):
    """Return the command that `argv` names, or None, and the remaining arguments."""
    argv = [argument for argument in argv if argument != "--json"]
    for length in (3, 2, 1):
        if len(argv) >= length and (name := " ".join(argv[:length])) in load_commands():
            return load_commands()[name], argv[length:]
    return None, argv


@cache
def parse_tokens(page):
    block_tokens = MarkdownIt("commonmark").enable("table").parse((ROOT / page).read_text())
    return [token for block in block_tokens for token in (block, *(block.children or ()))]


def find_fenced_blocks(page, *languages):
    return [token for token in parse_tokens(page) if token.type == "fence" and token.info.strip() in languages]


def find_inline_code(page):
    return [token.content for token in parse_tokens(page) if token.type == "code_inline"]


def find_links(page):
    targets = [token.attrs.get("href") or token.attrs.get("src") for token in parse_tokens(page)]
    markup = "".join(token.content for token in parse_tokens(page) if token.type.startswith("html"))
    return [*filter(None, targets), *re.findall(r'(?:href|src)="([^"]+)"', markup)]


def find_anchors(page):
    """Return the anchors that GitHub generates from the headings of `page`."""
    slugs = []
    for opening, heading in zip(parse_tokens(page), parse_tokens(page)[1:], strict=False):
        if opening.type == "heading_open":
            text = "".join(token.content for token in heading.children)
            slugs.append(re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-"))
    return {f"{slug}-{count}" if (count := slugs[:index].count(slug)) else slug for index, slug in enumerate(slugs)}


def find_command_lines(page):
    for block in find_fenced_blocks(page, *_SHELL_LANGUAGES):
        lines = block.content.replace("\\\n", " ").splitlines()
        if block.info.strip() == "console" or any(line.startswith("$ ") for line in lines):
            lines = [line[2:] for line in lines if line.startswith("$ ")]
        for line in lines:
            if re.search(r"(^|[ (])(ab|allbeads|ask)( |$)", line.partition("#")[0]):
                yield from _parse_invocations(line)


def _parse_invocations(line):
    """Yield the invocations in a shell line, without `[optional arguments]`, which test_references.py checks."""
    lexer = shlex.shlex(re.sub(r" \[-[^]]*\]", "", line), posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    parts = [[]]
    for argument in lexer:
        if argument in _OPERATORS:
            parts.append([])
        else:
            parts[-1].append(argument)
    for argv in parts:
        env, stdin_path = {}, ""
        while argv and re.match(r"\w+=", argv[0]):
            name, _, env[name] = argv.pop(0).partition("=")
        if "<" in argv:
            stdin_path = argv[-1]
            del argv[argv.index("<") :]
        if argv[:1] in (["ab"], ["allbeads"], ["ask"]):
            yield CommandLine(argv if argv[0] == "ask" else argv[1:], env, stdin_path)
