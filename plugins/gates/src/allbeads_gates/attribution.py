"""Detection of attribution to an AI tool. Merely mentioning one, or crediting a code generator, does not count."""

import re

from allbeads.protocols.gates import Submission

_TOOL_NAME = (
    r"(?:(?:anthropic|openai|google|github)(?:'s)? )?"
    r"(?:claude|codex|chatgpt|gpt-?\d[\w.]*|copilot|gemini|opencode|antigravity|agy|cursor|aider|anthropic|openai"
    r"|(?:an? )?(?:ai|llm))\b"
)
_MODEL_SUFFIX = r"(?:[ -](?:code|cli|agent|assistant|opus|sonnet|haiku|pro|flash|codex|ai|v?\d[\w.]*)\b){0,5}"
_END_OF_NAME = r" ?(?:$|[^\w\s'./-]|\.(?!\w)|(?:on|for|and|in|via|using|at)\b|- |-->)"
_TOOL = _TOOL_NAME + _MODEL_SUFFIX + _END_OF_NAME
_TRAILER_KEY = r"(?:co-?authored|authored|assisted|generated|signed-off)[- ](?:by|with): ?"
_VERBS = "generated|written|authored|created|made|built|assisted|implemented"
_ATTRIBUTION_PATTERN = re.compile(
    rf"{_TRAILER_KEY}(?:{_TOOL}|.{{0,80}}<noreply@(?:anthropic\.com|openai\.com|opencode\.ai)>)"
    # Otherwise the phrase must start a line, a sentence or a comment.
    r"|(?:^\W{0,20}|[.!] |(?:#|//|/\*|<!--) ?)(?:(?:this )?(?:file|code|change|commit|patch|pr|module) (?:was |is )?)?"
    rf"(?:(?:auto-?|co-?|ai-)?(?:{_VERBS}) (?:by|with|using) (?:(?:the )?help (?:of|from) )?\[?{_TOOL}"
    r"|ai[- ](?:generated|assisted)(?: code| file| change)?\W{0,20}$)"
)
_PREFILTER_PATTERN = re.compile(f"{_VERBS}|signed-off")


def find_attributions(submission: Submission) -> list[str]:
    """Return the location of each attribution in the summary and the added lines, if the project forbids them."""
    if not submission.no_attribution:
        return []
    locations = []
    if any(map(is_ai_attribution, submission.message.splitlines())):
        locations.append("the summary")
    for path, lines in submission.added_lines.items():
        locations += [f"{path}, line {line_number}" for line_number, line in lines if is_ai_attribution(line)]
    return locations


def is_ai_attribution(line: str) -> bool:
    """Return whether `line` credits an AI tool, as in a `Co-authored-by` trailer or "Generated with"."""
    line = line.lower()
    return bool(_PREFILTER_PATTERN.search(line) and _ATTRIBUTION_PATTERN.search(" ".join(line.split())))
