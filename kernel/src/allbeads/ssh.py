"""An ssh wrapper for git that keeps the user's routing options, but not their keys or shared connections.

No ssh option achieves this: `IdentityFile` is cumulative, so after the context's key is rejected, ssh would try the key
of another identity.
"""

import os
import shlex
import subprocess
import sys
from collections.abc import Iterator

_INHERITED_OPTIONS = frozenset(
    {"hostname", "port", "user", "addressfamily", "proxycommand", "connecttimeout", "serveraliveinterval"}
    | {"hostkeyalias", "userknownhostsfile", "globalknownhostsfile", "knownhostscommand", "stricthostkeychecking"}
    | {"ciphers", "macs", "kexalgorithms", "pubkeyacceptedalgorithms", "usekeychain"}
)


def _select_options(resolved: str) -> Iterator[str]:
    for line in resolved.splitlines():
        name, _, value = line.partition(" ")
        if name in _INHERITED_OPTIONS:
            yield f"-o{name}={value}"
        elif name == "identityagent":
            yield f'-o{name}="{value}"'
        elif name == "proxyjump":  # as a command, so that the jump hosts keep their own config
            *earlier_hosts, last_host = value.split(",")
            jump_args = ["-J", ",".join(earlier_hosts)] if earlier_hosts else []
            yield f"-oProxyCommand={shlex.join(['ssh', '-oBatchMode=yes', *jump_args, '-W', '[%h]:%p', f'ssh://{last_host}'])}"


def main(args: list[str]) -> None:
    """Resolve the user's config for `args` with `ssh -G`, then execute ssh with only the inherited options."""
    resolved = subprocess.run(["ssh", "-G", *args], stdin=subprocess.DEVNULL, capture_output=True, check=False)
    if resolved.returncode:
        sys.exit(os.fsdecode(resolved.stderr))
    os.execvp(
        "ssh", ["ssh", "-F", os.devnull, "-oBatchMode=yes", *_select_options(os.fsdecode(resolved.stdout)), *args]
    )


if __name__ == "__main__":
    main(sys.argv[1:])
