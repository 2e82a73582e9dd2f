"""`LeaseTable`, on which bead leases and other plugins' leases are built."""

from types import SimpleNamespace

import pytest

from allbeads_postmaster.api import KeyValueTransaction, LeaseTable


@pytest.fixture
def transaction():
    return KeyValueTransaction(SimpleNamespace(now=100.0, get=lambda key: None, scan=lambda *args, **kwargs: ()))


@pytest.fixture
def table(transaction):
    table = LeaseTable(transaction, "turn/")
    table.put("a/1", {"token": "first", "until": table.compute_expiry(10), "payload": 1})
    return table


def test_lease_stored_unchanged_without_event(table, transaction):
    assert transaction.collect_changes() == {"turn/a/1": '{"token":"first","until":110.0,"payload":1}'}


def test_expired_lease_still_owned(table, transaction):
    assert table.list_unexpired("a/") == [table.get_unexpired("a/1")] == table.list_all()
    assert table.list_all("b/") == []
    transaction.now = 110.0
    assert (table.get_unexpired("a/1"), table.list_unexpired()) == (None, [])
    assert table.renew("a/1", "first", 5) == {"token": "first", "until": 115.0, "payload": 1}
    assert table.get_unexpired("a/1")["until"] == 115.0


def test_only_owner_renews_or_releases(table):
    lease = table.get("a/1")
    assert table.renew("a/1", "second", 60) is table.release("a/1", "second") is None
    assert table.release("a/1", "first") == lease
    assert table.get("a/1") is table.renew("a/1", "first", 60) is None
