"""Calls each operation of the Postmaster's HTTP API, and the MCP tools, with their documented arguments."""

import json
import time
from http.client import HTTPConnection
from urllib.parse import urlsplit

from tests.released.interfaces import connect_mcp

ANN = {"agent": "ann@api"}
LOCATION = {"folder": ".", "rig": "api"}
RECIPIENTS = {"to": ["bob@api"], "cc": ["cy@api"], "bcc": ["di@api"]}
HTTP_CALLS = [
    ("lock.acquire", ANN | LOCATION | {"paths": ["a.py", "b.py"], "ttl": 600, "exclusive": True, "reason": "Edit"}),
    ("lock.acquire", {"agent": "cy@api", "paths": ["a.py"], "wait": 0, "steal": False}),
    ("lock.renew", ANN | LOCATION | {"paths": ["a.py"], "ids": [], "ttl": 900}),
    ("lock.renew", ANN | {"ttl": 60, "extend": True}),
    ("lock.list", LOCATION | {"context": "work", "paths": ["a.py"]}),
    ("lock.release", ANN | LOCATION | {"paths": ["a.py"], "ids": []}),
    ("lock.break", LOCATION | {"paths": ["b.py"], "reason": "Stale"}),
    ("lock.break", {"ids": [], "holder": "bob@api"}),
    ("mail.send", ANN | RECIPIENTS | {"subject": "Hi", "body": "Text", "type": "NOTIFY", "thread": "t", "key": "a"}),
    ("mail.send", ANN | RECIPIENTS | {"subject": "Hi", "topic": "news", "importance": "urgent", "critical": True}),
    ("mail.reply", ANN | RECIPIENTS | {"message": 2, "body": "Text", "subject_prefix": "Re:", "key": "b"}),
    ("mail.remind", {"agent": "cy@api"}),
    ("mail.inbox", {"agent": "bob@api", "unread": True, "after": 1, "since": 1, "urgent": True, "topic": "news"}),
    ("mail.inbox", ANN | {"mark_read": True, "limit": 5, "wait": 0}),
    ("mail.mark", ANN | {"message": 2, "acknowledge": True}),
    ("mail.thread", ANN | {"message": 1, "limit": 5}),
    ("mail.search", ANN | {"text": "Thanks", "limit": 5}),
    ("mail.requests", {}),
    ("mail.decide", {"message": 4, "decision": "answered", "text": "Later"}),
    ("mail.heartbeat", ANN | {"status": "busy", "program": "editor", "model": "acme-large", "task": "api-1"}),
    ("mail.agents", {"context": "work", "rig": "api"}),
    ("events", {"after": {"work": 0}, "wait": 0}),
]


def list_mcp_calls(project_path):
    project = {"project_key": project_path}
    agent, sender = project | {"agent_name": "ann"}, project | {"sender_name": "ann", "body_md": "Text"}
    client = {"program": "editor", "model": "acme-large"}
    return [
        ("ensure_project", {"human_key": project_path}),
        ("register_agent", project | client | {"name": "eve"}),
        ("macro_start_session", client | {"human_key": project_path, "agent_name": "ann"}),
        ("whois", agent),
        ("send_message", sender | {"to": ["bob"], "subject": "Hi"}),
        ("reply_message", sender | {"message_id": 2}),
        ("fetch_inbox", agent | {"include_bodies": True}),
        ("search_messages", agent | {"query": "Thanks"}),
        ("mark_message_read", agent | {"message_id": 2}),
        ("acknowledge_message", agent | {"message_id": 2}),
        ("file_reservation_paths", agent | {"paths": ["c.py"]}),
        ("file_reservation_paths", project | {"agent_name": "bob", "paths": ["c.py"]}),
        ("renew_file_reservations", agent),
        ("release_file_reservations", agent),
        ("macro_file_reservation_cycle", agent | {"paths": ["d.py"], "auto_release": True}),
        ("install_precommit_guard", project | {"code_repo_path": project_path}),
        ("ready", project),
        ("show", project | {"id": "api-2"}),
        ("search", project | {"query": "Title"}),
        ("why", project | {"id": "api-2"}),
        ("create", agent | {"title": "New"}),
        ("claim", agent | {"id": "api-3"}),
        ("update", agent | {"id": "api-3", "priority": 1}),
        ("dep", agent | {"id": "api-2", "depends_on": "api-3"}),
        ("close", agent | {"id": "api-3"}),
    ]


def use_servers(ab, user):
    token = user.json("postmaster", "token")["token"]
    with user.start("postmaster", "serve", "--port", "0") as server:
        try:
            while user.run("postmaster", "status").code:
                assert server.poll() is None, server.stderr.read()
                time.sleep(0.1)
            url = urlsplit(ab.record_shape("postmaster status")["url"])
            for operation, arguments in HTTP_CALLS:
                connection = HTTPConnection(url.netloc, timeout=60)
                connection.request(
                    "POST", f"/api/{operation}", json.dumps(arguments), {"Authorization": f"Bearer {token}"}
                )
                response = connection.getresponse()
                ab.record_response(f"POST /api/{operation}", response.status, response.read().decode())
                connection.close()
        finally:
            server.terminate()

    with connect_mcp(user, "mcp") as send_request:
        for name, arguments in list_mcp_calls(str(user.home / "api")):
            result = send_request("tools/call", name=name, arguments=arguments)
            assert not result.get("isError"), (name, result)
            ab.record_response(f"MCP {name}", 0, result["content"][0]["text"])
