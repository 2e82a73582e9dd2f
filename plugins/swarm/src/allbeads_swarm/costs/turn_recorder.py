"""Records one turn's charges as its usage events arrive."""

import time
from contextlib import suppress
from typing import NamedTuple

from allbeads.errors import AbError
from allbeads.host import Host
from allbeads.model import Rig
from allbeads.records import AgentEvent
from allbeads_federation.api import get_bead
from allbeads_relay.api import RunRepository
from allbeads_swarm.costs.database import CostDatabase, TokenCounts
from allbeads_swarm.costs.prices import estimate_cost, load_prices
from allbeads_swarm.workers.registry import WorkerRegistry

_MAX_PARENT_DEPTH = 20
_MAX_MODEL_NAME_LENGTH = 200


class _RecordedCall(NamedTuple):
    charge_id: int
    weight: float
    """The call's relative size, by which a provider's total for several calls is divided."""


class TurnCostRecorder:
    """Writes a turn's charges. A call in progress has a charge of unknown cost, so a killed turn never appears free.

    `is_bead` is False if `bead_id` identifies something that has no epic, such as a question.
    """

    def __init__(
        self, host: Host, database: CostDatabase, rig: Rig, bead_id: str, provider: str, *, is_bead: bool = True
    ) -> None:
        self._host = host
        self._database = database
        self._provider = provider
        run = RunRepository(host, rig).find_run(bead_id)
        self._common_columns = {
            "context": rig.context,
            "rig": rig.name,
            "bead": bead_id,
            "provider": provider,
            "run": run.state.branch if run else "",
            "epic": _find_epic(host, rig, bead_id) if is_bead else "",
            "allowance": host.env.get("AB_ALLOWANCE", ""),
        }
        self._pending_charge_id: int | None = None
        self._calls: list[_RecordedCall] = []

    def add_pending_call(self) -> None:
        """Record a call whose usage is still to be reported, unless one is already pending."""
        if not self._pending_charge_id:
            self._pending_charge_id = self._database.save_charge({**self._common_columns, "at": time.time()})

    def record_usage(self, event: AgentEvent) -> None:
        """Record a `usage` event. With `covers`, its `usd` replaces the estimates for that many earlier calls."""
        tokens = TokenCounts(
            event.get("input_tokens"),
            event.get("output_tokens"),
            event.get("cached_tokens"),
            event.get("cache_write_tokens"),
        )
        usd = event.get("usd")
        covered_calls = self._calls[-event["covers"] :] if event.get("covers") else []
        with self._database.begin_transaction():
            if not covered_calls:
                self._record_call(event.get("model"), tokens, usd)
                return
            if any(tokens):
                covered_calls.append(self._record_call(event.get("model"), tokens, usd))
            if usd is not None:
                total_weight = sum(call.weight for call in covered_calls)
                for call in covered_calls:
                    self._set_cost(call.charge_id, usd * call.weight / total_weight)

    def record_rejection(self) -> None:
        """Make the pending call free, if this turn reported no usage although its provider normally does."""
        sql = "SELECT 1 FROM charges WHERE provider = ? AND coalesce(usd, input_tokens) IS NOT NULL LIMIT 1"
        if not self._calls and self._database.query_value(sql, [self._provider]):
            self._set_cost(self._pending_charge_id, 0)

    def _record_call(self, model: str | None, tokens: TokenCounts, usd: float | None) -> _RecordedCall:
        # SQLite rejects lone surrogates, which a provider's JSON may contain.
        model = str(model)[:_MAX_MODEL_NAME_LENGTH].encode(errors="replace").decode() if model else None
        estimate = estimate_cost(load_prices(self._host), self._provider, model, tokens)
        charge_id = self._database.save_charge(
            {
                **self._common_columns,
                **tokens._asdict(),
                "id": self._pending_charge_id,
                "at": time.time(),
                "model": model,
                "usd": estimate if usd is None else usd,
            }
        )
        self._pending_charge_id = None
        token_count = (tokens.input_tokens or 0) + (tokens.output_tokens or 0)
        call = _RecordedCall(charge_id, estimate or (token_count or 1) / 1e6)
        self._calls.append(call)
        return call

    def _set_cost(self, charge_id: int | None, usd: float) -> None:
        self._database.execute_sql("UPDATE charges SET usd = ? WHERE id = ?", [usd, charge_id])


def _find_epic(host: Host, rig: Rig, bead_id: str) -> str:
    """Return the `RIG/ID` of the epic under which a patrol started the bead, or else of its nearest epic ancestor."""
    with WorkerRegistry(host) as registry:
        worker = registry.get_worker((rig.context, rig.name, bead_id))
    if worker and worker.epic:
        return worker.epic
    with suppress(AbError):
        bead = get_bead(host, bead_id, rig=rig.full_name)
        for _ in range(_MAX_PARENT_DEPTH):
            if not (parent := bead.get("parent")):
                break
            bead = get_bead(host, parent, context=rig.context, rig=None if "/" in parent else bead["rig"])
            if bead.get("issue_type") == "epic":
                return f"{bead['rig']}/{bead['id']}"
    return ""
