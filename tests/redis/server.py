"""A real redis-server on a loopback port of its own. AB_TEST_REDIS_SERVER names another program, such as Valkey's."""

import os
import shutil
import signal
import socket
import subprocess
import time

import pytest

from allbeads_redis.address import ServerAddress
from allbeads_redis.connection import RedisClient


class RedisServer:
    """A context manager that runs the server. `options` are additional command-line arguments."""

    def __init__(self, directory, *options, password=None, tls=False):
        self.program = shutil.which(os.environ.get("AB_TEST_REDIS_SERVER", "redis-server"))
        if not self.program:
            pytest.skip("redis-server is not installed")
        directory.mkdir(parents=True, exist_ok=True)
        self.directory, self.options, self.password = directory, options, password
        self.ca_file = _create_certificate(directory) if tls else None
        self.process = None

    def __enter__(self):
        for _ in range(5):  # another program may take the port first
            with socket.create_server(("127.0.0.1", 0)) as probe:
                self.port = probe.getsockname()[1]
            self.url = f"{'rediss' if self.ca_file else 'redis'}://127.0.0.1:{self.port}/0"
            if self._start_process():
                return self
        raise AssertionError((self.directory / "log").read_text())

    def __exit__(self, *_):
        self.kill()

    def render_config(self, context="work"):
        """Return the TOML table that selects this server for a context. The password is read from MAIL_PASSWORD."""
        lines = [f"[contexts.{context}.mail]", f'url = "{self.url}"']
        if self.password:
            lines.append('token_env = "MAIL_PASSWORD"')
        if self.ca_file:
            lines.append(f'ca_file = "{self.ca_file}"')
        return "\n".join(["", *lines, ""])

    def execute_command(self, *command):
        password = (lambda: self.password) if self.password else None
        client = RedisClient(
            ServerAddress(self.url, "127.0.0.1", self.port, 0, bool(self.ca_file), self.ca_file, None, password, 30)
        )
        try:
            return client.execute_command(*command)
        finally:
            client.close()

    def start(self):
        assert self._start_process(), (self.directory / "log").read_text()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def restart(self):
        self.kill()
        self.start()

    def suspend_process(self):
        self.process.send_signal(signal.SIGSTOP)
        os.waitpid(self.process.pid, os.WUNTRACED)

    def resume_process(self):
        self.process.send_signal(signal.SIGCONT)

    def _start_process(self):
        log = self.directory / "log"
        log.write_text("")
        argv = [self.program, "--bind", "127.0.0.1", "--dir", self.directory, "--logfile", log, "--save", ""]
        argv += ["--appendonly", "yes", "--appendfsync", "always"]
        if self.ca_file:
            argv += ["--port", 0, "--tls-port", self.port, "--tls-auth-clients", "no", "--tls-cert-file", self.ca_file]
            argv += ["--tls-key-file", self.directory / "key.pem", "--tls-ca-cert-file", self.ca_file]
        else:
            argv += ["--port", self.port]
        argv += ["--requirepass", self.password] if self.password else []
        self.process = subprocess.Popen([*map(str, [*argv, *self.options])], stdin=subprocess.DEVNULL)
        deadline = time.monotonic() + 60
        while self.process.poll() is None and time.monotonic() < deadline:
            if "ready to accept connections" in log.read_text().lower():
                return True
            time.sleep(0.01)
        self.kill()
        return False


def _create_certificate(directory):
    if not shutil.which("openssl"):
        pytest.skip("openssl is not installed")
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 -subj /CN=mail"
    files = "-addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out certificate.pem"
    subprocess.run([*request.split(), *files.split()], cwd=directory, check=True, capture_output=True)
    return str(directory / "certificate.pem")


RIGS = '[contexts.work.rigs]\napi.path = "~/api"\nweb.path = "~/web"\n[contexts.personal.rigs]\nblog.path = "~/blog"\n'


def configure_rigs(user, extra_config=""):
    """Configure the rigs `api` and `web` in the context `work`, and `blog` in `personal`."""
    for name in ("api", "web", "blog"):
        user.write_store(name)
    user.write_config(RIGS + extra_config)
    return user
