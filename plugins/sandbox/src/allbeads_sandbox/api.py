"""Public API of `allbeads-sandbox`: the only module that other plugins may import."""

lazy from allbeads_sandbox.bubblewrap import Bubblewrap
lazy from allbeads_sandbox.unconfined import Unconfined

__all__ = [
    "Bubblewrap",
    "Unconfined",
]
