"""A private redis-server on loopback, whose keys can be dumped to JSON and loaded again."""

import json
import socket
import subprocess
from contextlib import contextmanager

DUMP_SCRIPT = """
local dump = {}
for _, key in ipairs(redis.call('KEYS', '*')) do
    local kind = redis.call('TYPE', key).ok
    if redis.call('TTL', key) >= 0 then
    elseif kind == 'string' then dump[#dump + 1] = {'SET', key, redis.call('GET', key)}
    elseif kind == 'hash' then
        local fields = redis.call('HGETALL', key)
        for i = 1, #fields, 2 do dump[#dump + 1] = {'HSET', key, fields[i], fields[i + 1]} end
    elseif kind == 'zset' then
        local members = redis.call('ZRANGE', key, 0, -1, 'WITHSCORES')
        for i = 1, #members, 2 do dump[#dump + 1] = {'ZADD', key, members[i + 1], members[i]} end
    else error('unsupported type ' .. kind) end
end
return cjson.encode(dump)
"""
LOAD_SCRIPT = "for _, command in ipairs(cjson.decode(ARGV[1])) do redis.call(unpack(command)) end return 'loaded'"


def run_script(url, script, argument=""):
    command = ["redis-cli", "-u", url, "--raw", "-x", "EVAL", script, "0"]
    return subprocess.run(command, input=argument, text=True, check=True, capture_output=True).stdout.strip()


def dump_keys(url):
    """Return the commands that recreate the server's persistent keys."""
    return sorted(json.loads(run_script(url, DUMP_SCRIPT)))


def load_keys(url, commands):
    assert run_script(url, LOAD_SCRIPT, json.dumps(commands)) == "loaded"


@contextmanager
def start_redis(directory):
    """Yield the server's URL."""
    for _ in range(5):  # another process can bind the port first
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        options = ["--bind", "127.0.0.1", "--port", str(port), "--appendonly", "yes", "--appendfsync", "always"]
        with subprocess.Popen(["redis-server", *options], cwd=directory, stdout=subprocess.PIPE, text=True) as server:
            try:
                if any("ready to accept connections" in line.lower() for line in server.stdout):
                    yield f"redis://127.0.0.1:{port}/0"
                    return
            finally:
                server.kill()
    raise RuntimeError("redis-server did not start")
