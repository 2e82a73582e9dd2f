"""The Brief tab: the ranked decisions, followed by each context's activity."""

from collections.abc import Collection, Hashable, Iterator, Mapping
from functools import partial
from typing import ClassVar, NamedTuple, override

from textual.binding import BindingType
from textual.content import Content

from allbeads.host import Host
from allbeads_federation.api import format_context_tag
from allbeads_swarm.brief.builder import build_brief
from allbeads_swarm.brief.model import ContextActivity, Decision
from allbeads_swarm.brief.renderer import (
    format_bead_ids,
    format_decision_count,
    format_decision_kind,
    format_decision_scope,
    format_period,
)
from allbeads_swarm.brief.state_files import write_last_viewed
from allbeads_swarm.costs.totals import format_cost
from allbeads_swarm.dashboard.decision_actions import (
    render_decision_diff,
    render_decision_evidence,
    start_decision_action,
)
from allbeads_views.api import (
    BEADS,
    MAIL,
    SWARM,
    DeferredDetail,
    ListData,
    ListPane,
    Pager,
    block,
    build_action_bindings,
    get_context_style,
    join_lines,
    line,
    render_cell,
)

_ACTIVITY_TAG = "news"
_MAX_LISTED_LANDED = 100
_MAX_TITLE_LENGTH = 200
_NO_RIG_MESSAGE = "No rig is registered.\nRun `ab init`, or try `ab demo`."
_NO_DECISION_HINT = "Merges, plans and questions come here once `ab swarm patrol` is at work."
_READ_ONLY_HINT = "To settle them, and to see requests by mail, unset AB_CONTEXT and AB_AGENT."


class ActivityItem(NamedTuple):
    """The row that summarizes one context's activity up to the Unix time `read_at`."""

    activity: ContextActivity
    read_at: float

    @property
    def title(self) -> str:
        """The counts and the cost."""
        failed_count = sum(len(group["beads"]) for group in self.activity.failed)
        cost = format_cost(self.activity.cost, "nothing")
        return f"{len(self.activity.landed)} landed · {failed_count} failed · cost {cost}"


type BriefItem = Decision | ActivityItem


class BriefPane(ListPane[BriefItem]):
    """Lists the brief. Loading it does not mark the activity as seen, because a dashboard may be left open."""

    CHANGES = (BEADS, MAIL, SWARM)
    RELOAD_SECONDS = 60
    ITEM_ACTIONS: ClassVar[Mapping[str, tuple[str, str]]] = frozendict(
        {
            "merge": ("M", "Merge"),
            "answer": ("e", "Answer"),
            "approve": ("a", "Approve"),
            "deny": ("d", "Deny"),
            "change": ("c", "Request changes"),
            "retry": ("u", "Try again"),
            "raise": ("b", "Raise the limit"),
            "renew": ("n", "New patrol"),
            "seen": ("s", "Mark as seen"),
            "open": ("enter", "Read all"),
        }
    )
    BINDINGS: ClassVar[list[BindingType]] = build_action_bindings(ITEM_ACTIONS)

    _is_user = False

    @override
    def load_items(self, host: Host) -> ListData[BriefItem]:
        brief = build_brief(host, peek=True)
        self._is_user = brief["with_mail"]
        items: list[BriefItem] = [
            *brief["decisions"],
            *(ActivityItem(ContextActivity.from_brief(brief, context), brief["read_at"]) for context in brief["since"]),
        ]
        heading = [line((format_decision_count(len(brief["decisions"])), "bold"))]
        if not self._is_user:
            heading.append(line((_READ_ONLY_HINT, "dim")))
        elif not brief["decisions"]:
            heading.append(line((_NO_DECISION_HINT, "dim")))
        return ListData(items, heading if items else [], _NO_RIG_MESSAGE, is_transient=brief["more_soon"])

    @override
    def show(self, data: ListData[BriefItem]) -> None:
        super().show(data)
        self.set_badge(sum(not isinstance(item, ActivityItem) for item in data.items))

    @override
    def get_item_key(self, item: BriefItem) -> Hashable:
        return (_ACTIVITY_TAG, item.activity.context) if isinstance(item, ActivityItem) else item["key"]

    @override
    def matches_filter(self, item: BriefItem) -> bool:
        if isinstance(item, ActivityItem):
            context = item.activity.context
            return self.sieve.matches_fields(context=context, rig="", agents=(), tags=[_ACTIVITY_TAG], text=item.title)
        text = " ".join([item["title"], *item["evidence"], *(bead["id"] for bead in item["beads"])])
        locations = [(bead["context"], bead["rig"]) for bead in item["beads"]] or [(item["context"], "")]
        locations += [(item["context"], address.partition("@")[2]) for address in item["agents"]]
        return any(
            self.sieve.matches_fields(context=context, rig=rig, agents=item["agents"], tags=[item["kind"]], text=text)
            for context, rig in locations
        )

    @override
    def render_row(self, item: BriefItem) -> Content:
        if isinstance(item, ActivityItem):
            return _render_columns(("News", "dim"), item.activity.context, "", (item.title, "dim"))
        impact = f"frees {item['frees']['beads']}" if item["frees"]["beads"] else ""
        title = item["title"][:_MAX_TITLE_LENGTH]
        return _render_columns((format_decision_kind(item), "bold yellow"), item["context"], impact, (title, ""))

    @override
    def render_detail(self, item: BriefItem) -> Content:
        if isinstance(item, ActivityItem):
            return join_lines(*_iter_activity_lines(item))
        return join_lines(
            line((item["title"], "bold")), line(*format_decision_scope(item)), render_decision_evidence(item)
        )

    @override
    def get_deferred_detail(self, item: BriefItem) -> DeferredDetail | None:
        if isinstance(item, ActivityItem):
            return None
        commits = [run["commit"] for run in item["runs"]]
        return DeferredDetail((item["key"], *commits), partial(render_decision_diff, item)) if any(commits) else None

    @override
    def get_item_actions(self, item: BriefItem | None) -> Collection[str]:
        if item is None:
            return ()
        if not self._is_user:
            return ["open"]
        return ["seen", "open"] if isinstance(item, ActivityItem) else [*item["actions"], "open"]

    @override
    def run_item_action(self, action: str, item: BriefItem | None) -> None:
        if item is None:
            return
        if action == "open":
            self._open_pager(item)
        elif isinstance(item, ActivityItem):
            self.act(partial(write_last_viewed, context=item.activity.context, timestamp=item.read_at))
        else:
            start_decision_action(self, item, action)

    def _open_pager(self, item: BriefItem) -> None:
        detail = self.render_detail(item)
        if isinstance(item, ActivityItem):
            self.app.push_screen(Pager(item.title, detail))
            return
        title = item["title"]
        self.fetch(
            partial(render_decision_diff, item), lambda diff: self.app.push_screen(Pager(title, detail + "\n\n" + diff))
        )


def _render_columns(kind: tuple[str, str], context: str, impact: str, title: tuple[str, str]) -> Content:
    kind_label, kind_style = kind
    return Content.assemble(
        render_cell(kind_label, 10, kind_style),
        render_cell(f"@{context}", 9, get_context_style(context)),
        render_cell(impact, 9, "green"),
        line(title),
    )


def _iter_activity_lines(item: ActivityItem) -> Iterator[Content]:
    activity = item.activity
    yield line(format_context_tag(activity.context), (f" {format_period(activity.since)}: ", "bold"), item.title)
    for bead in activity.landed[-_MAX_LISTED_LANDED:]:
        yield line(("Landed ", "green"), (bead["id"], "cyan"), f" {bead['title'][:_MAX_TITLE_LENGTH]}")
    for group in activity.failed:
        yield line(("Failed ", "red"), (format_bead_ids(group["beads"]), "cyan"))
        yield block(f"{group['cause']} {group['hint']}")
        yield line((f"$ {group['command']}", "dim"))
    for reason in activity.not_running:
        prefix = f"{reason['count']} bead(s): " if reason["count"] else ""
        yield line(("Not running ", "yellow"), prefix, reason["reason"])
        if reason["command"]:
            yield line((f"$ {reason['command']}", "dim"))
