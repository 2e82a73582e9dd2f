import pytest

pytest.register_assert_rewrite("tests.released.scenarios", "tests.released.server_scenario")
