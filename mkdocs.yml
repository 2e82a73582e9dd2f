site_name: AllBeads
strict: true
use_directory_urls: false
hooks: [scripts/site_pages.py]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false # its fonts come from a CDN
  features: [content.code.copy, navigation.footer, search.highlight]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default, primary: teal }
    - { media: "(prefers-color-scheme: dark)", scheme: slate, primary: teal }

markdown_extensions:
  - pymdownx.superfences
  - toc: { permalink: true }

nav:
  - AllBeads: index.md
  - Start: [install.md, setup.md, tutorial.md, glossary.md, configuration.md, identities.md, doctor.md]
  - Beads: [reading.md, readiness.md, writing.md, stores.md, merging.md, syncing.md]
  - Views: [dashboard.md, dashboard-agents.md, graph.md, viewer.md]
  - Your agents: [agents.md, agent-plugin.md, mail.md, guards.md, mcp.md, postmaster.md]
  - Teams: [boss.md, planning.md, sheriff.md, janitor.md, redis.md, machines.md]
  - The relay: [relay.md, relay-projects.md, relay-workers.md, providers.md, gates.md, sandbox.md]
  - The swarm: [swarm.md, budgets.md, nudgers.md, brief.md]
  - Roles: [ask.md, ask-roles.md, ask-history.md]
  - Trackers: [mirror.md, jira.md, github.md, pull-requests.md]
  - Extending: [plugins.md, hooks.md, contrib.md]
  - The project:
      - architecture.md
      - performance.md
      - security.md
      - contributing.md
      - working-here.md
      - releasing.md
      - changelog.md
