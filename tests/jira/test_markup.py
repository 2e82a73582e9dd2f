"""Conversion between Markdown, ADF and wiki markup."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from allbeads_jira.markup.adf import convert_adf_to_markdown, convert_markdown_to_adf
from allbeads_jira.markup.wiki import convert_markdown_to_wiki, convert_wiki_to_markdown
from tests.jira.schemas import find_adf_violations, require_schemas

MARKDOWN_FRAGMENTS = [
    "\n",
    "\n\n",
    " ",
    "  ",
    "word",
    "# ",
    "> ",
    "- ",
    "3. ",
    "**",
    "_",
    "~~",
    "`",
    "```",
    "---",
    "\\",
    "<T>",
    "|a||\n|-|-|\n",
    "[x](~bob)",
    "[~bob]",
    "![](http://a/b)",
    "[`c`](http://a)",
    "{html}",
    "{code}",
    "@bob",
]


@given(st.lists(st.sampled_from(MARKDOWN_FRAGMENTS), max_size=25).map("".join))
def test_markdown_converts_to_valid_adf_without_mentions(text):
    require_schemas()
    document = convert_markdown_to_adf(text)
    assert find_adf_violations(document) == [] and "'mention'" not in str(document)
    outside_code = re.sub(r"(?sm)(?<!\\)\{code(:\w+)?\}\n.*?\n\{code\}", "", convert_markdown_to_wiki(text))
    assert not re.search(r"(?<!\\)(\[~|\|~|\{html)", outside_code)


@pytest.mark.parametrize(
    ("markdown", "wiki"),
    [
        ("## Plan\n\nA **bold** and ~~old~~ `a_b` Vec<T>", "h2. Plan\n\nA *bold* and -old- {{a_b}} Vec<T>"),
        ("- one\n  1. two\n- three", "* one\n*# two\n* three"),
        ("```python\n# *not* bold\n```\n\nAfter", "{code:python}\n# *not* bold\n{code}\n\nAfter"),
        ("[the docs](https://a.example/x-y-z) well-known", "[the docs|https://a.example/x-y-z] well-known"),
        ("> Said", "{quote}\nSaid\n{quote}"),
        ("|a|b|\n|---|---|\n|1|2|", "||a||b||\n|1|2|"),
        ("Run `x --all {y}` in C:\\dir", "Run {{x \\-\\-all \\{y\\}}} in C:&#92;dir"),
    ],
)
def test_wiki_markup_round_trip(markdown, wiki):
    assert convert_markdown_to_wiki(markdown) == wiki
    assert convert_wiki_to_markdown(wiki) == convert_wiki_to_markdown(wiki.replace("\n", "\r\n")) == markdown


def test_adf_preserves_text():
    assert "Vec<T>" in str(convert_markdown_to_adf("A Vec<T>"))
    text = "## Plan\n\n- **one** `two`\n- [three](<https://a.example>)\n\n```sh\nls\n```"
    assert convert_adf_to_markdown(convert_markdown_to_adf(text)) == text
    malformed = {"type": "doc", "content": [{"type": "heading", "content": [{"type": "text", "text": "Still here"}]}]}
    assert "Still here" in convert_adf_to_markdown(malformed)
