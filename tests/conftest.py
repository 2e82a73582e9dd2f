import os
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from allbeads.testing import User
from tests.bd import FakeBd, RealBd
from tests.skip_summary import format_skip_summary

REAL_STORES = Path(__file__).parents[2] / "shared" / "data" / "stores"
WHEELHOUSE_TEST_TIMEOUT = 1200

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture
def user(tmp_path):
    return User(tmp_path / "home")


@pytest.fixture
def bd(user):
    return RealBd(user)


@pytest.fixture
def fake_bd(user):
    return FakeBd(user)


@pytest.fixture
def real_stores(user):
    """A copy of twelve public projects' stores, in the user's home."""
    if not REAL_STORES.is_dir():
        pytest.skip("the real stores are not beside this checkout")
    copy = Path(shutil.copytree(REAL_STORES, user.home / "stores", copy_function=shutil.copyfile))
    for directory, _, _ in os.walk(copy):
        os.chmod(directory, 0o755)
    return copy


def pytest_collection_modifyitems(items):
    """Extend the timeout of tests that may have to build every wheel and download its dependencies."""
    for item in items:
        if "wheelhouse" in item.fixturenames:
            item.add_marker(pytest.mark.timeout(WHEELHOUSE_TEST_TIMEOUT))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_sessionfinish(session):
    """Print the skip summary after pytest's last line. Under xdist, the controller has every worker's reports."""
    result = yield
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if reporter and not hasattr(session.config, "workerinput"):
        reasons = [report.longrepr[2].removeprefix("Skipped: ") for report in reporter.stats.get("skipped", [])]
        for line in format_skip_summary(reasons):
            reporter.write_line(line)
    return result


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("AB_TESTS_MUST_RUN"):
        report.outcome = "failed"
        report.longrepr = f"Skipped, but AB_TESTS_MUST_RUN allows no skips: {report.longrepr}"
    return report
