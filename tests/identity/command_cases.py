"""The command lines that test_context_isolation runs. Every new command needs an entry here.

The lines run in order, inside a rig, and each must succeed for an unconfined user.

Placeholders: {context} is the context's name, which also marks its data. {rig} and {path} are the rig's name and
directory, and {scratch} is an empty file. {epic}, {task} (its child), {spare}, {waiter} and {far} are bead ids:
{waiter} depends on a bead of the other context, and {far} is in a second rig.
"""

COMMAND_CASES = {
    "blocked": ["blocked", "blocked --context {context}"],
    "children": ["children {epic}"],
    "list": ["list --all", "list --rig {rig}"],
    "search": ["search title"],
    "show": ["show {waiter}", "show {epic}"],
    "stats": ["stats"],
    "why": ["why {waiter}", "why {epic}"],
    "dep.tree": ["dep tree {waiter}", "dep tree {epic} --direction up"],
    "dep.cycles": ["dep cycles --all"],
    "graph": ["graph", "graph {waiter} --blockers --all", "graph --out {scratch}.html", "graph --format mermaid"],
    "relay.graph": ["relay graph {epic}"],
    "create": ["create 'New {context}' --rig {rig} --parent {epic} --deps discovered-from:{task}"],
    "update": ["update {task} --notes {context}", "update {task} --claim --actor {context}-agent"],
    "edit": ["edit {task}"],
    "label.add": ["label add {task} {context}-label", "label add {task} needs-approval"],
    "label.list": ["label list {task}"],
    "label.remove": ["label remove {task} {context}-label"],
    "comments.add": ["comments add {task} 'Comment in {context}'"],
    "comments": ["comments {task}"],
    "dep.add": ["dep add {task} {far}"],
    "dep.remove": ["dep remove {task} {far}"],
    "close": ["close {task} --reason {context}"],
    "reopen": ["reopen {task}"],
    "remember": ["remember 'Memory in {context}' --key {context}-key --rig {rig}"],
    "memories": ["memories"],
    "prime": ["prime", "prime --context {context}"],
    "forget": ["forget {context}-key --rig {rig}"],
    "ready": ["ready", "ready --sort impact", "ready --claim --rig {rig} --actor {context}-agent"],
    "delete": ["delete {spare} --force"],
    "lock.acquire": ["lock acquire {context}.py {context}-directory --as {context}-agent@{rig} --reason {context}"],
    "lock.renew": ["lock renew --as {context}-agent@{rig}"],
    "lock.list": ["lock list"],
    "lock.break": ["lock break {context}.py --rig {rig}"],
    "lock.release": ["lock release --as {context}-agent@{rig}"],
    "ask.init": ["ask init", "ask init {context}-role --rig {rig}"],
    "ask.snapshot.save": ["ask snapshot save {context}-saved --note {context} --rig {rig}"],
    "ask.snapshot.branch": ["ask snapshot branch {context}-line --from {context}-saved --rig {rig}"],
    "ask.snapshot": ["ask snapshot"],
    "ask.snapshot.list": ["ask snapshot list --rig {rig}"],
    "ask.snapshot.diff": ["ask snapshot diff {context}-saved"],
    "ask.snapshot.restore": ["ask snapshot restore {context}-saved"],
    "ask.snapshot.replay": ["ask snapshot replay {context}-saved --dry-run"],
    "ask.snapshot.delete": ["ask snapshot delete {context}-line --rig {rig}"],
    "ask.trace": ["ask trace agents/paths.yaml"],
    "mail.heartbeat": ["mail heartbeat --as {context}-agent@{rig} --task {context}"],
    "mail.send": ["mail send --as {context}-agent@{rig} --to human@localhost -t request -s {context}"] * 3,
    "mail.inbox": ["mail inbox", "mail inbox --as {context}-agent@{rig}"],
    "mail.requests": ["mail requests"],
    "mail.approve": ["mail approve {context}/2"],
    "mail.deny": ["mail deny {context}/3"],
    "mail.answer": ["mail answer {context}/4 {context}"],
    "mail.read": ["mail read 1 --as {context}-agent@{rig}"],
    "mail.ack": ["mail ack 1 --as {context}-agent@{rig}"],
    "mail.reply": ["mail reply 1 --as {context}-agent@{rig} --body {context}"],
    "mail.thread": ["mail thread 1 --as {context}-agent@{rig}"],
    "mail.search": ["mail search e", "mail search e --as {context}-agent@{rig}"],
    "mail.agents": ["mail agents"],
    "guard.install": ["guard install --rig {rig}"],
    "guard.status": ["guard status --rig {rig}"],
    "guard.check": ["guard check"],
    "guard.remove": ["guard remove --rig {rig}"],
    "postmaster.token": ["postmaster token --as {context}-agent@{rig}"],
    "merge": ["merge /dev/null {scratch} {scratch}"],
    "merge-driver.install": ["merge-driver install --rig {context}-far"],
    "merge-driver.remove": ["merge-driver remove", "merge-driver remove {path}"],
    "repair": ["repair --rig {context}-far"],
    "janitor": ["janitor {path} --verbose"],
    "boss.init": ["boss init {path}-boss --context {context}"],
    "boss.approve": ["boss approve {task}"],
    "boss.show": ["boss show", "boss show --context {context}"],
    "sheriff.once": ["sheriff once --dry-run", "sheriff once"],
    "sheriff.status": ["sheriff status"],
    "sheriff.logs": ["sheriff logs"],
    "swarm.stats": ["swarm stats", "swarm stats --context {context}"],
    "swarm.budget": [
        "swarm budget {task} --per-bead 5",
        "swarm budget --context {context} --per-day 9",
        "swarm budget",
    ],
    "sync": ["sync", "sync --all"],
    "whoami": ["whoami", "whoami --context {context}"],
    "info": ["info"],
    "human": ["human"],
    "doctor": ["doctor"],
    "brief": ["brief", "brief --context {context} --since 1d"],
    "quickstart": ["quickstart"],
    "onboard": ["onboard --full"],
    "setup": ["setup agents claude gemini"],
    "completion": ["completion bash"],
    "plugins.list": ["plugins list"],
    "plugins.new": ["plugins new sample --kind gate --dir {scratch}-plugin"],
    "plugins.show": ["plugins show storage"],
    "demo": ["demo --dir {scratch}-demo"],
    "config": ["config"],
    "config.path": ["config path"],
    "config.set": ["config set contexts.{context}.env.TEAM {context}"],
    "config.get": ["config get contexts", "config get contexts.{context}.env.TEAM"],
    "config.unset": ["config unset contexts.{context}.env.TEAM"],
    "rig.list": ["rig list"],
    "rig.trust": ["rig trust {rig}"],
    "rig.remove": ["rig remove {context}-far"],
    "rig.add": ["rig add {path}-far --name {context}-far --context {context}", "rig add {path} --context {context}"],
    "init": ["init --yes --no-verify --scan {path} --context {context}", "init --yes --no-verify --dry-run --scan ~"],
    "relay.init": ["relay init --force", "relay init --force --rig {rig}"],
    "relay.setup": ["relay setup", "relay setup --rig {rig}"],
    "relay.sync-adapters": ["relay sync-adapters"],
    "context.list": ["context list"],
    "context.add": ["context add --name {context}-new"],
    "context.remove": ["context remove {context}-new"],
}

TESTED_ELSEWHERE = {"relay.login", "relay.doctor", "mcp", "postmaster.serve", "postmaster.status", "guard.hook"}
"""Commands that implement a protocol or need a server. Their own plugin's tests cover context isolation."""
TESTED_ELSEWHERE |= {"sheriff", "sheriff.start", "sheriff.stop", "sheriff.install"}  # rejected under AB_CONTEXT
TESTED_ELSEWHERE |= {f"relay.{verb}" for verb in ("plan", "run", "resume", "review", "revise", "approve", "gates")}
TESTED_ELSEWHERE |= {"relay.merge", "relay.cleanup", "relay.status", "relay.logs"}
TESTED_ELSEWHERE |= {f"swarm.{verb}" for verb in ("patrol", "list", "logs", "attach", "spawn", "answer")}
TESTED_ELSEWHERE |= {"swarm.pause", "swarm.resume", "swarm.stop", "swarm.kill", "swarm.release"}
TESTED_ELSEWHERE |= {f"github.{verb}" for verb in ("status", "pull", "push", "sync")}
TESTED_ELSEWHERE |= {f"jira.{verb}" for verb in ("status", "pull", "push", "sync")}
TESTED_ELSEWHERE |= {"boss.plan", "boss.revise"}
TESTED_ELSEWHERE |= {"plugins.enable", "plugins.disable", "plugins.waive"}  # rejected under AB_CONTEXT
TESTED_ELSEWHERE |= {"tui", "view", "relay.view", "mail.move"}
TESTED_ELSEWHERE |= {"ask", *(f"ask.{verb}" for verb in ("collect", "retry", "drop", "up", "down", "who", "status"))}
TESTED_ELSEWHERE |= {f"ask.{verb}" for verb in ("where", "peek", "log", "tail", "vote")}
