"""A real `ab postmaster serve` for a test's user, and minimal clients for it."""

import http.client
import json
import socket
import subprocess
import sys
import tempfile
from contextlib import closing, contextmanager, suppress
from pathlib import Path


class OperationError(Exception):
    def __init__(self, error):
        super().__init__(error)
        self.error = error
        self.code = error["code"]


class SocketClient:
    """A connection to the server's Unix socket."""

    def __init__(self, path):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.connect(path)
        self.socket.settimeout(60)
        self.lines = self.socket.makefile("rb")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.lines.close()
        self.socket.close()

    def send_request(self, op, **args):
        self.socket.sendall(json.dumps({"op": op, "args": args}).encode() + b"\n")

    def read_response(self):
        line = self.lines.readline()
        if not line.endswith(b"\n"):
            raise ConnectionResetError
        response = json.loads(line)
        if "error" in response:
            raise OperationError(response["error"])
        return response["result"]

    def call(self, op, **args):
        self.send_request(op, **args)
        return self.read_response()


class PostmasterProcess:
    def __init__(self, user, process, stderr_file):
        self.user, self.process, self._stderr_file = user, process, stderr_file
        server_info = json.loads(process.stdout.readline() or "{}")
        assert "url" in server_info, f"The server did not start: {server_info} {self.read_stderr()}"
        self.url, self.socket = server_info["url"], server_info["socket"]
        self.port = int(self.url.rpartition(":")[2])

    def read_stderr(self):
        """Return the server's standard error so far."""
        self._stderr_file.seek(0)
        return self._stderr_file.read()

    def count_descriptors(self, target_prefix=""):
        """Count the server's descriptors whose target starts with `target_prefix`. Linux only."""
        count = 0
        for link in Path(f"/proc/{self.process.pid}/fd").iterdir():
            with suppress(FileNotFoundError):
                count += str(link.readlink()).startswith(target_prefix)
        return count

    def issue_token(self, agent=None, context=None):
        """Return a token for `agent` or `context`, or by default for the user."""
        flags = [*(["--as", agent] if agent else []), *(["--context", context] if context else [])]
        return self.user.json("postmaster", "token", *flags)["token"]

    def connect(self):
        return SocketClient(self.socket)

    def open_request(self, method, path, token=None, body=None, headers=None):
        """Send a request, and return the connection without reading the response."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        headers = {**({"Authorization": f"Bearer {token}"} if token else {}), **(headers or {})}
        connection.request(method, path, json.dumps(body) if isinstance(body, dict) else body, headers)
        return connection

    def request(self, *args, **kwargs):
        """Return the response's status and decoded JSON."""
        with closing(self.open_request(*args, **kwargs)) as connection, connection.getresponse() as response:
            return response.status, json.load(response)

    def call(self, token, op, **args):
        status, response = self.request("POST", f"/api/{op}", token, args)
        if status != 200:
            raise OperationError(response["error"])
        return response


@contextmanager
def run_postmaster(user, max_descriptors=None):
    """Run a server on a free port, limited to `max_descriptors` open files."""
    argv = [sys.executable, "-P", "-m", "allbeads", "postmaster", "serve", "--port", "0", "--json"]
    if max_descriptors:
        argv = ["sh", "-c", f'ulimit -n {max_descriptors} && exec "$@"', "sh", *argv]
    with (
        tempfile.TemporaryFile("a+") as stderr_file,
        subprocess.Popen(argv, env=user.env, cwd=user.cwd, stdout=subprocess.PIPE, stderr=stderr_file) as process,
    ):
        try:
            yield PostmasterProcess(user, process, stderr_file)
        finally:
            process.terminate()
            try:
                process.wait(30)
            finally:
                process.kill()


def get_error_code(call, *args, **kwargs):
    """Return the code of the error that `call` must raise."""
    try:
        result = call(*args, **kwargs)
    except OperationError as error:
        return error.code
    raise AssertionError(f"{args} {kwargs} was not refused, and gave {result}")
