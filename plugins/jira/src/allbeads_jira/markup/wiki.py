"""Converts between Markdown and JIRA wiki markup. Unrecognized markup is passed through unchanged.

jira2markdown rebuilds its grammar for each text, which is too slow for an import.
"""

import html
import re
from urllib.parse import quote

from allbeads_jira.markup.adf import AdfNode, convert_markdown_to_adf

_CODE_BLOCK = re.compile(r"(?<![\\{])\{(code|noformat)(?::([^{}\n]*))?\}\n?(.*?)(?:\{\1\}\n?|\Z)", re.S)
_INLINE_MARKUP = re.compile(
    r"\\(?P<escaped>[-*_{}\[\]+^~|!#?])|(?P<entity>&#\d{2,3};)|\{\{(?P<code>[^\n]{1,500}?)(?<!\\)\}\}"
    r"|\[~(?P<user>[^\[\]\s]+)\]|\[(?:(?P<label>(?:\\.|[^\[\]|\\])+)\|)?(?P<url>(?:https?|mailto):[^\[\]|\s]+)\]"
    r"|(?<![\w*-])(?P<delimiter>[*-])(?P<inner>[^\s*-](?:.{0,500}?[^\s\\])??)(?P=delimiter)(?![\w*-])"
    r"|\{(?:color|anchor)(?::[^{}]*)?\}"
)
_SPECIAL_CHARACTER = re.compile(r"[{}\[\]|*^~+]|!(?=\S)|(?<!\w)[-_]|[-_](?!\w)|\?(?=\?)|^#")
_MARK_DELIMITERS = frozendict(strong="*", em="_", strike="-")


def convert_wiki_to_markdown(text: str) -> str:
    """Return the wiki markup `text` as Markdown."""
    prose, *captures = _CODE_BLOCK.split(text.replace("\r\n", "\n"))
    parts = [_convert_prose(prose)]
    for options, code, following_prose in zip(captures[1::4], captures[2::4], captures[3::4], strict=True):
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", code))])
        language = options if re.fullmatch(r"[\w+#-]+", options or "") else ""
        parts += ["\n".join([fence + language, code.removesuffix("\n"), fence]), _convert_prose(following_prose)]
    return "\n\n".join(part for part in parts if part)


def _convert_prose(text: str) -> str:
    blocks = []
    for index, section in enumerate(re.split(r"(?<!\\)\{quote\}", text)):
        is_quote = index % 2 == 1
        if markdown := "\n".join(map(_convert_line, section.strip().split("\n"))):
            blocks.append(re.sub("(?m)^", "> ", markdown) if is_quote else markdown)
    return "\n\n".join(blocks)


def _convert_line(line: str) -> str:
    if match := re.match(r"\s*(?:h([1-6])|bq)\. +", line):
        return ("#" * int(match[1]) if match[1] else ">") + " " + _convert_inlines(line[match.end() :])
    if match := re.match(r"\s*([*#]+|-) +", line):
        *parent_bullets, bullet = ("1. " if delimiter == "#" else "- " for delimiter in match[1])
        return " " * len("".join(parent_bullets)) + bullet + _convert_inlines(line[match.end() :])
    if line.startswith("||"):
        cells = line.strip().strip("|").split("||")
        return f"|{_convert_inlines('|'.join(cells))}|\n|{'---|' * len(cells)}"
    return _convert_inlines(line)


def _convert_inlines(text: str) -> str:
    return _INLINE_MARKUP.sub(_convert_inline_match, text)


def _convert_inline_match(match: re.Match[str]) -> str:
    if match["code"]:
        return "`" + html.unescape(re.sub(r"\\(\W|_)", r"\1", match["code"])) + "`"
    if match["url"]:
        return f"[{_convert_inlines(match['label'])}]({match['url']})" if match["label"] else f"<{match['url']}>"
    if match["delimiter"]:
        delimiter = "**" if match["delimiter"] == "*" else "~~"
        return delimiter + _convert_inlines(match["inner"]) + delimiter
    if match["user"]:
        return f"@{match['user']}"
    if match["escaped"] in ("*", "|"):  # these need the escape in Markdown too
        return match[0]
    return match["escaped"] or html.unescape(match["entity"] or "")


def convert_markdown_to_wiki(text: str) -> str:
    """Return `text` as wiki markup, with brackets and braces escaped so that it has no mention or macro."""
    return "\n\n".join(_render_block(node, "") for node in convert_markdown_to_adf(text)["content"])


def _render_block(node: AdfNode, bullets: str) -> str:
    children = node.get("content", [])
    match node["type"]:
        case "codeBlock":
            code = "".join(child["text"] for child in children)
            language = node.get("attrs", {}).get("language", "")
            if "{code" in code.lower():  # it would end the block
                return _escape_text(code)
            return f"{{code{':' + language if language.isalnum() else ''}}}\n{code}\n{{code}}"
        case "bulletList" | "orderedList":
            bullets += "*" if node["type"] == "bulletList" else "#"
            return "\n".join(f"{bullets} {_render_block(child, bullets)}" for child in children)
        case "blockquote":
            return "\n".join(["{quote}", *(_render_block(child, "") for child in children), "{quote}"])
        case "tableRow":
            separator = "||" if children[0]["type"] == "tableHeader" else "|"
            return separator + "".join((_render_block(child, "") or " ") + separator for child in children)
        case "heading":
            return f"h{node['attrs']['level']}. " + "".join(map(_render_inline, children))
        case "paragraph":
            return "".join(map(_render_inline, children))
        case "rule":
            return "----"
    return "\n".join(_render_block(child, bullets) for child in children)


def _render_inline(node: AdfNode) -> str:
    if node["type"] == "hardBreak":
        return "\n"
    text = _escape_text(node["text"])
    for mark in reversed(node.get("marks", [])):
        if mark["type"] == "code":
            text = "{{" + text + "}}"
        elif mark["type"] != "link":
            delimiter = _MARK_DELIMITERS[mark["type"]]
            text = re.sub(r"\S(.*\S)?", rf"{delimiter}\g<0>{delimiter}", text)
        elif (url := quote(mark["attrs"]["href"], safe="%/:?#=&@+,;~")).startswith(("http:", "https:", "mailto:")):
            text = f"[{text}|{url}]"
        else:  # a link to `~name` would be a mention
            text += f" ({_escape_text(url)})"
    return text


def _escape_text(text: str) -> str:
    return _SPECIAL_CHARACTER.sub(r"\\\g<0>", text.replace("\\", "&#92;"))
