"""Mail that warns the user of a nearly reached limit. It is stored in one context, so it states no amount spent."""

import time
from collections.abc import Iterator
from typing import NamedTuple

from allbeads.errors import AbError
from allbeads.host import Host
from allbeads.model import Rig
from allbeads_postmaster.api import HUMAN_ADDRESS, CallerSession, MailStorePool, send_message
from allbeads_swarm.costs.database import CostDatabase
from allbeads_swarm.costs.limits import Allowance, BudgetLimit

ALERT_THRESHOLD = 0.8
"""The used fraction of a limit at which the user is warned."""


class BudgetAlert(NamedTuple):
    """A warning about one limit."""

    key: str
    """Only one alert is sent for each key."""
    subject: str
    hint: str


def iter_alerts(
    database: CostDatabase, limits: list[BudgetLimit], allowance: Allowance | None, bead_id: str
) -> Iterator[BudgetAlert]:
    """Yield an alert for each limit that has passed the threshold, including those already sent."""
    for limit in limits:
        if limit.get_used_fraction(database) >= ALERT_THRESHOLD:
            subject = f"{limit.name} is {ALERT_THRESHOLD:.0%} used, by {bead_id} last"
            yield BudgetAlert(f"{limit.name} {limit.usd} {limit.period_key}", subject, limit.hint)
    if allowance is None:
        return
    run_count = len(allowance.find_unpriced_beads(database))
    if run_count and run_count >= ALERT_THRESHOLD * allowance.max_unpriced_runs:
        key = f"{allowance.max_unpriced_runs} runs {allowance.limit.period_key}"
        subject = f"The patrol's limit on runs of unknown cost is {ALERT_THRESHOLD:.0%} used"
        yield BudgetAlert(key, subject, "Add the models to `[prices]`.")


def claim_alert(database: CostDatabase, alert: BudgetAlert) -> bool:
    """Record the alert as sent. Return False if another process, or an earlier call, has already claimed it."""
    sql = "INSERT OR IGNORE INTO warnings VALUES (?, ?) RETURNING 1"
    return bool(database.execute_sql(sql, [alert.key, time.time()]))


def send_alert(host: Host, rig: Rig, alert: BudgetAlert) -> None:
    """Mail a claimed alert. On failure, release the claim so that the next model call tries again."""
    try:
        operation = send_message(
            CallerSession(host),
            agent=f"budget@{rig.full_name}",
            to=[HUMAN_ADDRESS],
            subject=alert.subject,
            body=f"At the limit, workers stop and their work is kept. See `ab swarm budget`. {alert.hint}",
            importance="high",
        )
        with MailStorePool(host) as stores:
            stores.run(operation)
    except AbError as error:
        host.screen.warn(f"{alert.subject}, and the mail about it failed. {error.message}")
        with CostDatabase(host) as database:
            database.execute_sql("DELETE FROM warnings WHERE key = ?", [alert.key])
