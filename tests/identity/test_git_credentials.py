"""Per-context credentials with real git and ssh, against loopback servers that the tests start."""

import base64
import shutil
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from allbeads.credentials import git_environment
from allbeads.errors import ConfigError
from allbeads.process import run

TOKEN = "work-secret-0123456789"
LOGIN = f"x-access-token:{TOKEN}"


class Handler(BaseHTTPRequestHandler):
    """Serves `git http-backend` to clients that send LOGIN, and records every login in `server.logins`."""

    def do_GET(self):
        server = self.server
        logins = [base64.b64decode(header.split()[1]).decode() for header in self.headers.get_all("Authorization", ())]
        server.logins += logins
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if logins != [LOGIN]:
            return self.send_reply(401, ['WWW-Authenticate: Basic realm="git"'])
        if server.moved_to:
            return self.send_reply(302, [f"Location: {server.moved_to}{self.path}"])
        path, _, query = self.path.partition("?")
        env = server.env | {"PATH_INFO": path, "QUERY_STRING": query, "REQUEST_METHOD": self.command}
        env |= {"CONTENT_TYPE": self.headers.get("Content-Type", ""), "REMOTE_USER": "ann", "GIT_HTTP_EXPORT_ALL": "1"}
        response = subprocess.run(["git", "http-backend"], env=env, input=body, capture_output=True, check=True).stdout
        head, _, content = response.partition(b"\r\n\r\n")
        return self.send_reply(200, head.decode().splitlines(), content)

    do_POST = do_GET

    def send_reply(self, status, headers, content=b""):
        self.send_response(status)
        for header in [*headers, f"Content-Length: {len(content)}"]:
            self.send_header(*header.split(": ", 1))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


@pytest.fixture
def servers(user):
    """The work context's server and an unrelated one. Both require the work token."""
    subprocess.run(["git", "init", "-q", "--bare", user.home / "served/api.git"], env=user.env, check=True)
    http_servers = [ThreadingHTTPServer(("127.0.0.1", 0), Handler) for _ in range(2)]
    for server in http_servers:
        server.logins, server.moved_to, server.url = [], None, f"http://127.0.0.1:{server.server_port}"
        server.env = user.env | {"GIT_PROJECT_ROOT": str(user.home / "served")}
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    user.write_config(
        "[contexts.work]\ngit = { name = 'Ann', email = 'ann@work.example' }\n"
        f"auth = {{ strategy = 'gh_enterprise_token', host = '{http_servers[0].url[7:]}', token_env = 'WORK_TOKEN' }}\n"
        "[contexts.home]\nauth.strategy = 'ssh_agent'\n[contexts.plain]"
    )
    user.env["WORK_TOKEN"] = TOKEN
    yield http_servers
    for server in http_servers:
        server.shutdown()
        server.server_close()


def run_git(user, context, *arguments):
    return run(["git", *arguments], env=git_environment(user.host(), context), cwd=str(user.home), timeout=30)


def test_clone_commit_and_push_write_no_token_to_disk(user, servers):
    work_server, _ = servers
    (user.home / ".gitconfig").write_text("[credential]\nhelper = store\n")
    user.env |= {"GIT_TRACE_CURL": f"{user.home}/trace", "GIT_TRACE_REDACT": "0"}
    user.env |= {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "init.defaultBranch", "GIT_CONFIG_VALUE_0": "trunk"}
    assert run_git(user, "work", "clone", f"{work_server.url}/api.git").code == 0
    assert run_git(user, "work", "-C", "api", "commit", "--allow-empty", "-m", "First").code == 0
    assert run_git(user, "work", "-C", "api", "push", "origin", "HEAD").code == 0
    assert run_git(user, "work", "-C", "served/api.git", "log", "--all", "--format=%ae %ce").text.count("ann@work") == 2
    assert run_git(user, "work", "config", "init.defaultBranch").text == "trunk"
    assert set(work_server.logins) == {LOGIN}
    written = b"".join(path.read_bytes() for path in user.home.rglob("*") if path.is_file())
    assert TOKEN.encode() not in written
    assert base64.b64encode(LOGIN.encode()) not in written


def test_user_netrc_headers_and_proxy_ignored(user, servers):
    work_server, other_server = servers
    (user.home / ".netrc").write_text("machine 127.0.0.1 login ann password from-netrc\n")
    (user.home / ".gitconfig").write_text(
        f"[http]\nextraHeader = Authorization: Basic YTpi\nproxy = {other_server.url}\n"
    )
    assert run_git(user, "work", "ls-remote", f"{work_server.url}/api.git").code == 0
    assert (set(work_server.logins), other_server.logins) == ({LOGIN}, [])


@pytest.mark.parametrize(("context", "server_index"), [("work", 1), ("home", 0)])
def test_other_server_or_context_gets_no_login_or_prompt(user, servers, context, server_index):
    helper = "!echo username=ann; echo password=from-helper #"
    (user.home / ".gitconfig").write_text(f'[credential "{servers[server_index].url}"]\nhelper = "{helper}"\n')
    user.env["GIT_ASKPASS"] = "echo"
    assert "prompts disabled" in run_git(user, context, "ls-remote", f"{servers[server_index].url}/api.git").complaint
    assert servers[server_index].logins == []
    run_git(user, "plain", "ls-remote", f"{servers[server_index].url}/api.git")
    assert servers[server_index].logins == ["ann:from-helper"]


def test_redirect_does_not_forward_token(user, servers):
    work_server, other_server = servers
    work_server.moved_to = other_server.url
    assert "302" in run_git(user, "work", "ls-remote", f"{work_server.url}/api.git").complaint
    assert (work_server.logins, other_server.logins) == ([LOGIN], [])


def test_missing_token_has_no_fallback(user, servers):
    user.env["GITHUB_TOKEN"] = user.env.pop("WORK_TOKEN")
    with pytest.raises(ConfigError, match="WORK_TOKEN"):
        git_environment(user.host(), "work")


def test_token_context_rewrites_ssh_remote_to_https(user):
    user.write_config("[contexts.a]\nauth = { strategy = 'gh_enterprise_token', host = 'g.example', token_env = 'T' }")
    user.env["T"] = TOKEN
    assert run_git(user, "a", "ls-remote", "--get-url", "git@g.example:me/api").text == "https://g.example/me/api"


@pytest.mark.parametrize(
    ("auth", "expected"),
    [
        ("strategy = 'ssh_key', ssh_key = '~/my key'", {"identityfile {home}/my key", "identitiesonly yes"}),
        ("strategy = 'ssh_agent', ssh_auth_sock = '~/sock'", {"identityfile none", "identityagent SSH_AUTH_SOCK"}),
        ("strategy = 'personal_access_token', token_env = 'USER'", {"pubkeyauthentication false"}),
    ],
)
def test_ssh_keeps_user_host_settings_but_not_other_keys(user, auth, expected):
    if not (ssh := shutil.which("ssh")):
        pytest.skip("ssh is not installed")
    (user.home / "my key").touch()
    (user.home / "ssh_config").write_text(
        "Host alias\nHostName real.example\nPort 2222\nProxyJump gate\n"
        "Host *\nIdentityFile ~/other-key\nIdentityAgent ~/other-agent\nControlPath ~/shared\n"
    )
    # ssh ignores HOME when it locates its config, hence -F. With -G, it prints its settings without connecting.
    (user.home / "ssh").write_text(f'#!/bin/sh\nexec {ssh} -G -F "$HOME/ssh_config" "$@"\n')
    (user.home / "ssh").chmod(0o755)
    user.env["PATH"] = f"{user.home}:{user.env['PATH']}"
    user.write_config(f"[contexts.work]\nauth = {{ {auth} }}")
    env = git_environment(user.host(), "work")
    effective_config = run(
        ["sh", "-c", f"{env['GIT_SSH_COMMAND']} git@alias true"], env=env, cwd=str(user.home), timeout=30
    ).text
    host_settings = {"hostname real.example", "port 2222", "user git", "batchmode yes"}
    assert {line.format(home=user.home) for line in expected} | host_settings <= set(effective_config.splitlines())
    assert ("ssh://gate" in effective_config, "other-key" in effective_config, "controlpath" in effective_config) == (
        True,
        False,
        False,
    )
