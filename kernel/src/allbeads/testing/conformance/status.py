"""The conformance suite for status sources."""

from allbeads.protocols.status import (
    EvidenceSource,
    RemoteSource,
    RemoteStatus,
    Sender,
    SenderSource,
    StatusSource,
    WorkerSource,
)
from allbeads.testing import bead
from allbeads.testing.user import User


class StatusSourceConformance:
    """Requires the fixture `source`, a `StatusSource`, for a `user` who has no runs and no remotes."""

    def test_source_has_name_and_known_type(self, source: StatusSource) -> None:
        assert source.name.strip()
        assert isinstance(source, WorkerSource | EvidenceSource | RemoteSource | SenderSource)

    def test_reports_nothing_without_runs_or_remotes(self, user: User, source: StatusSource) -> None:
        match source:
            case WorkerSource():
                assert not source.list_assignments()
                with source.open_revision_reader() as read_revision:
                    assert read_revision(["work"]) == read_revision(["work"])
            case EvidenceSource():
                assert source.get_evidence(bead("api-1")) is None
                assert source.get_evidence(bead("api-1") | {"comments": [{"author": "ann", "text": "Hello"}]}) is None
            case RemoteSource():
                assert source.get_status(str(user.home / "unknown")) == RemoteStatus()
                assert source.fetch_all().strip()
            case SenderSource():
                assert not source.find_runs([Sender("work", "ann@api")]).by_sender
