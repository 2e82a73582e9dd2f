"""The baseline server: `mcp-agent-mail` 0.1.0, under the plain MIT licence. Later versions forbid benchmarks."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

# With newer versions of fastmcp and mcp, every request fails.
_PACKAGES = ["mcp-agent-mail==0.1.0", "fastmcp==2.13.0.2", "mcp==1.25.0"]
_SETTINGS = {
    "LLM_ENABLED": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",  # prevents the download of a price list
    "MCP_TOOLS_MODE": "extended",  # exposes the lock tools
    "TOOLS_LOG_ENABLED": "false",
    "LOG_RICH_ENABLED": "false",
}


def ensure_peer_installed():
    """Install the server (620 MB) in the user's cache directory if needed, and return its interpreter.

    The server requires Python 3.13, which uv locates.
    """
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    directory = cache / "allbeads-benchmarks" / "mcp-agent-mail-0.1.0"
    python, marker_file = directory / "bin" / "python", directory / "installed"
    if not marker_file.exists():
        uv = [sys.executable, "-m", "uv"]
        base_python = next(Path.home().glob(".pyenv/versions/3.13*/bin/python"), "3.13")
        subprocess.run([*uv, "venv", "--clear", "-p", base_python, directory], check=True, stdout=sys.stderr)
        subprocess.run([*uv, "pip", "install", "--compile-bytecode", "-p", python, *_PACKAGES], check=True)
        marker_file.touch()
    return python


@contextmanager
def run_peer_server():
    """Start a server with an empty store and yield its URL."""
    python = ensure_peer_installed()
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    argv = [python, "-m", "mcp_agent_mail.cli", "serve-http", "--host", "127.0.0.1", "--port", str(port)]
    with tempfile.TemporaryDirectory(prefix="ab-peer-", ignore_cleanup_errors=True) as home:
        Path(home, ".env").touch()
        env = {"HOME": home, "PATH": os.defpath, "STORAGE_ROOT": f"{home}/archive", **_SETTINGS}
        env["DATABASE_URL"] = f"sqlite+aiosqlite:///{home}/db.sqlite3"
        log_path = Path(home, "log")
        with (
            log_path.open("w") as log_file,
            subprocess.Popen(argv, env=env, cwd=home, stdout=log_file, stderr=log_file) as process,
        ):
            try:
                _wait_for_port(port, process, log_path)
                yield f"http://127.0.0.1:{port}/mcp/"
            finally:
                process.kill()


def _wait_for_port(port, process, log_path):
    deadline = time.monotonic() + 60
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.05)
    raise RuntimeError(f"mcp-agent-mail did not start: {log_path.read_text()[-2000:]}")
