"""Boss repositories: layout, manifest, member rigs, plan proposals, and store exchange with git remotes."""
