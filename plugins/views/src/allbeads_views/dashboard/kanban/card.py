"""Rendering of one card."""

from rich.cells import cell_len, chop_cells
from rich.segment import Segment

from allbeads.screen import Span, normalize_span, printable
from allbeads_federation.api import format_context_tag, format_priority_tag
from allbeads_views.board.cards import Card
from allbeads_views.dashboard.palette import Palette

CARD_HEIGHT = 4
_PRIORITY_WIDTH = 3
_MAX_LISTED_ITEMS = 9
_STATUSES_IMPLIED_BY_COLUMN = ("open", "in_progress", "closed")


def render_card(card: Card, width: int, palette: Palette, *, is_selected: bool) -> list[list[Segment]]:
    """Return the `CARD_HEIGHT` lines of `card`: a header, two lines of title and a footer."""
    background = "selected" if is_selected else "surface"
    text_width = width - 1
    context, context_style = normalize_span(format_context_tag(card["context"]))
    is_closed = card["status"] == "closed"
    bead_id = _truncate_id(printable(card["id"]), text_width - _PRIORITY_WIDTH)
    priority: Span = (f"P{card['priority']}", "dim")
    if not is_closed:
        priority = format_priority_tag({"id": card["id"], "priority": card["priority"]})
    header: list[Span] = [priority, " ", (bead_id, "bold")]
    default_footer: list[Span] = [(_format_metadata(card), "dim")]
    gap = text_width - _PRIORITY_WIDTH - cell_len(bead_id) - len(context)
    if gap > 0:
        header += [" " * gap, (context, context_style)]
    else:
        default_footer.insert(0, (f"{context} ", context_style))
    title_lines: list[list[Span]] = [[(text, "dim" if is_closed else "")] for text in _wrap_title(card, text_width)]
    footer = _format_badges(card) or default_footer
    border = Segment("▌" if is_selected else "▎", palette.get_style(context_style, background))
    return [[border, *palette.render_spans(spans, text_width, background)] for spans in (header, *title_lines, footer)]


def _truncate_id(bead_id: str, width: int) -> str:
    """Shorten `bead_id` from the left, because ids differ in their suffixes."""
    return bead_id if len(bead_id) <= width else "…" + bead_id[len(bead_id) - width + 1 :]


def _wrap_title(card: Card, width: int) -> tuple[str, str]:
    title = " ".join(printable(card["title"][: 4 * width]).split())
    if cell_len(title) <= width:
        return title, ""
    first_line = chop_cells(title, max(2, width))[0]
    splits_word = not title.startswith(" ", len(first_line))
    if splits_word and (last_space := first_line.rfind(" ")) > len(first_line) // 4:
        first_line = first_line[:last_space]
    return first_line, title[len(first_line) :].lstrip()


def _format_badges(card: Card) -> list[Span]:
    if card["status"] == "closed":
        return [("✓ ", "green"), (card["close_reason"] or "closed", "dim")]
    badges: list[Span] = []
    if card["locks"]:
        badges.append("🔒")
    if card["agent"]:
        badges.append((f"@{card['agent']} ", "cyan"))
    if card["blocked_by"]:
        blockers = [ref.removeprefix("bead://") for ref in card["blocked_by"][:_MAX_LISTED_ITEMS]]
        badges.append((f"⊘ {', '.join(blockers)} ", "red"))
    elif card["status"] not in _STATUSES_IMPLIED_BY_COLUMN:
        badges.append((f"{card['status']} ", "red" if card["status"] == "blocked" else "blue"))
    if card["locks"]:
        basenames = [path.rstrip("/").rpartition("/")[2] for path in card["locks"][:_MAX_LISTED_ITEMS]]
        badges.append((", ".join(basenames), "yellow"))
    return badges


def _format_metadata(card: Card) -> str:
    labels = [f"#{label}" for label in card["labels"][:_MAX_LISTED_ITEMS]]
    return " ".join([f"{card['rig']} · {card['issue_type']}", *labels])
