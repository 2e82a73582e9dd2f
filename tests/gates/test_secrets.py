"""Detection of unquoted passwords."""

import pytest

from allbeads_gates.secrets import find_secrets

VALUE = "Mn28xQp19Zt"


@pytest.mark.parametrize("line_ending", ["", "\r\n"])
@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("run.sh", "export DB_PASSWORD={}"),
        ("run.sh", "HOST=db PGPASSWORD={} psql -c 'select 1'; exit"),
        ("run.bash", "mysql --password={} app"),
        ("bin/deploy", "#!/usr/bin/env bash\nDB_PASSWORD={}"),
        ("Dockerfile", "ENV DB_PASSWORD={}"),
        ("docker/Dockerfile.prod", "env DB_PASSWORD {}"),
        ("Containerfile", "ENV A=b \\\n    API_KEY={} \\\n    C=d"),
        ("Makefile", "DB_PASSWORD ?= {}"),
        ("app.service", "Environment=DB_PASSWORD={}"),
        ("config.fish", "set -gx DB_PASSWORD {}"),
        ("ci.yml", "  run: DB_PASSWORD={} make deploy"),
        ("", "I ran export DB_PASSWORD={} first"),
    ],
)
def test_unquoted_password_in_script_detected(path, text, line_ending):
    assert [secret.value for secret in find_secrets(path, text.format(VALUE) + line_ending)] == [VALUE]


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("run.sh", "export DB_PASSWORD=$SECRET_1"),
        ("run.sh", "DB_PASSWORD=$(pass show db1)"),
        ("run.sh", "DB_PASSWORD=`cat file1`"),
        ("run.sh", "export DB_PASSWORD_FILE=/run/secrets/db1"),
        ("Dockerfile", "ENV DB_PASSWORD=${DB_PASSWORD}"),
        ("Dockerfile", "ARG DB_PASSWORD=changeme"),
        ("app.py", "connect(DB_PASSWORD=sha256Hash2)"),
    ],
)
def test_variable_reference_or_placeholder_ignored(path, text):
    assert find_secrets(path, text) == []
