"""Leases in a mail store: values that have an owner's token and expire by the store's clock.

An expired lease still belongs to its owner until another owner replaces it, so a slow process can renew or release it.
"""

from typing import ReadOnly, TypedDict

from allbeads.protocols.mail import Timestamp
lazy from allbeads_postmaster.storage.transactions import KeyValueTransaction


class BaseLease(TypedDict):
    """The keys that every lease has. Any other key is stored unchanged."""

    token: ReadOnly[int | str]
    until: Timestamp


class LeaseTable[LeaseT: BaseLease]:
    """The leases under one key prefix, within one transaction. The key of a lease is `prefix + name`."""

    def __init__(self, transaction: KeyValueTransaction, prefix: str) -> None:
        self._transaction = transaction
        self._prefix = prefix

    def compute_expiry(self, ttl_seconds: float) -> Timestamp:
        """Return the `until` of a lease that is granted or renewed now."""
        return self._transaction.now + ttl_seconds

    def is_expired(self, lease: LeaseT) -> bool:
        """Return whether the store's clock has reached the lease's `until`."""
        return lease["until"] <= self._transaction.now

    def get(self, name: str) -> LeaseT | None:
        """Return the lease, even if it has expired."""
        lease: LeaseT | None = self._transaction.get(self._prefix + name)
        return lease

    def get_unexpired(self, name: str) -> LeaseT | None:
        """Return the lease, unless it has expired."""
        lease = self.get(name)
        return None if lease is None or self.is_expired(lease) else lease

    def get_owned(self, name: str, token: int | str) -> LeaseT | None:
        """Return the lease if it has `token`, even if it has expired."""
        lease = self.get(name)
        return lease if lease is not None and lease["token"] == token else None

    def list_all(self, name_prefix: str = "") -> list[LeaseT]:
        """Return the leases whose names start with `name_prefix`, ordered by name."""
        return list(self._transaction.scan(self._prefix + name_prefix))

    def list_unexpired(self, name_prefix: str = "") -> list[LeaseT]:
        """Like `list_all`, without the expired leases."""
        return [lease for lease in self.list_all(name_prefix) if not self.is_expired(lease)]

    def put(self, name: str, lease: LeaseT) -> None:
        """Store the lease as it is. The caller decides whether an existing one may be replaced."""
        self._transaction.put(self._prefix + name, lease)

    def delete(self, name: str) -> None:
        """Delete the lease, whoever owns it."""
        self._transaction.put(self._prefix + name, None)

    def renew(self, name: str, token: int | str, ttl_seconds: float) -> LeaseT | None:
        """Make the lease expire in `ttl_seconds` and return it, or return None if `token` does not own it."""
        lease = self.get_owned(name, token)
        if lease is None:
            return None
        renewed = lease.copy()
        renewed["until"] = self.compute_expiry(ttl_seconds)
        self.put(name, renewed)
        return renewed

    def release(self, name: str, token: int | str) -> LeaseT | None:
        """Delete the lease and return it, or return None if `token` does not own it."""
        lease = self.get_owned(name, token)
        if lease is not None:
            self.delete(name)
        return lease
