"""Bead leases, on both backends."""

import random

import pytest

from allbeads.errors import HeldError
from allbeads.testing import bead
from allbeads_postmaster import bead_leases as leases
from allbeads_postmaster.bead_leases import LeaseHolder, LeaseLostError
from allbeads_relay.runs.lease_renewer import LeaseRenewer
from allbeads_relay.runs.shared_store import SharedStoreClient, SharedStoreUnavailableError
from tests.helpers import wait_until
from tests.redis.server import RedisServer

LEASE_NAME = "app/app-1"


@pytest.fixture(params=["sqlite", "redis"])
def client(request, user, tmp_path):
    user.add_rig("app", bead("app-1"))
    if request.param == "redis":
        server = RedisServer(tmp_path / "server").__enter__()
        request.addfinalizer(server.kill)
        user.json("config", "set", "contexts.work.mail.url", server.url)
    with SharedStoreClient(user.host(), "work") as client:
        yield client


def acquire_token(client, machine, seconds=60, landings=(), name=LEASE_NAME):
    return client.run_write_transaction(
        leases.acquire_lease, name, LeaseHolder(machine, machine, seconds), "Title", landings, leases.LEASE_RUNNING
    )["token"]


def test_expired_lease_valid_until_taken(client):
    first = acquire_token(client, "one", seconds=0)
    client.run_write_transaction(leases.renew_lease, LEASE_NAME, first, 0, {})
    assert acquire_token(client, "two") > first
    for operation, args in (
        (leases.renew_lease, (60, {})),
        (leases.mark_lease_delivered, ()),
        (leases.suspend_lease, ("waiting", {})),
    ):
        with pytest.raises(LeaseLostError):
            client.run_write_transaction(operation, LEASE_NAME, first, *args)
    with pytest.raises(LeaseLostError, match="machine two"):
        acquire_token(client, "one")


def test_delivered_lease_held_until_force_released(client):
    client.run_write_transaction(leases.mark_lease_delivered, LEASE_NAME, acquire_token(client, "one", seconds=0))
    acquire_token(client, "one", seconds=0)
    with pytest.raises(LeaseLostError):
        acquire_token(client, "two")
    client.run_write_transaction(leases.force_release_lease, LEASE_NAME)
    acquire_token(client, "two")
    with pytest.raises(HeldError, match="at work"):
        client.run_write_transaction(leases.force_release_lease, LEASE_NAME)


def test_landed_bead_reacquired_only_by_updated_clone(client):
    acquire_token(client, "one")
    client.run_write_transaction(leases.mark_lease_landed, LEASE_NAME, "one", "abc")
    assert client.run_read_transaction(leases.list_leases) == []
    for machine in ("one", "two"):
        with pytest.raises(LeaseLostError, match="has landed"):
            acquire_token(client, machine, landings=["older"])
    token = acquire_token(client, "two", landings=["abc"])
    client.run_write_transaction(leases.mark_lease_landed, LEASE_NAME, "one", "abc")
    client.run_write_transaction(leases.renew_lease, LEASE_NAME, token, 60, {})


def test_one_delivery_in_random_interleavings(client):
    rng = random.Random(5)
    for name in (f"app/app-{number}" for number in range(12)):
        tokens, delivered = {}, set()
        while not delivered or rng.random() < 0.85:
            machine, step = rng.choice("abc"), rng.random()
            try:
                if machine not in tokens or step < 0.5:
                    tokens[machine] = acquire_token(client, machine, rng.choice([0, 0, 60]), name=name)
                elif step < 0.8:
                    client.run_write_transaction(leases.renew_lease, name, tokens[machine], 0, {})
                else:
                    client.run_write_transaction(leases.mark_lease_delivered, name, tokens[machine])
                    delivered.add(machine)
            except LeaseLostError:
                continue
        assert len(delivered) == 1


def test_renewer_cannot_deliver_after_loss(client):
    renewer = LeaseRenewer(client, LEASE_NAME, bead("app-1"), dict)
    client.run_write_transaction(leases.suspend_lease, LEASE_NAME, renewer.token, "stopped", {})
    client.run_write_transaction(leases.force_release_lease, LEASE_NAME)
    with pytest.raises(LeaseLostError):
        renewer.record_delivery()
    renewer.stop_renewal(None)


def test_renewer_stops_when_server_hangs(user, tmp_path):
    user.add_rig("app", bead("app-1"))
    with RedisServer(tmp_path / "server") as server:
        user.json("config", "set", "contexts.work.mail.url", server.url)
        user.json("config", "set", "relay.lease_seconds", "2")
        with SharedStoreClient(user.host(), "work") as client:
            renewer = LeaseRenewer(client, LEASE_NAME, bead("app-1"), dict)
            server.suspend_process()
            assert isinstance(wait_until(renewer.get_stop_error), SharedStoreUnavailableError)
            server.resume_process()
            renewer.stop_renewal(None)
