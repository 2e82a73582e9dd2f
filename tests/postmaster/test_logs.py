"""The servers' logging."""

from allbeads.errors import UsageError
from allbeads.screen import CapturingScreen
from allbeads_postmaster.logs import convert_exception, create_server_logger


def test_only_unexpected_errors_logged(caplog):
    notes = []
    logger = create_server_logger(CapturingScreen(on_note=notes.append))
    assert convert_exception(UsageError("Invalid."), logger).code == "usage"
    error = ValueError("100%s")
    assert convert_exception(ExceptionGroup("", [error]), logger).code == "internal"
    assert notes == ["error: Unexpected ValueError: 100%s"]
    assert [record.exc_info[1] for record in caplog.records] == [error]


def test_warning_reaches_only_its_own_screen():
    screen, other_screen = CapturingScreen(), CapturingScreen()
    create_server_logger(other_screen)
    create_server_logger(screen).warning("Out of %s.", "descriptors")
    assert (screen.warnings, other_screen.warnings) == (["Out of descriptors."], [])
