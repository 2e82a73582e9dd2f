"""The mail address of a run's agent, for plugins that write to it without depending on the relay."""

from allbeads.files import build_safe_filename
from allbeads.model import Rig


def get_run_address(rig: Rig, bead_id: str, name_prefix: str = "relay") -> str:
    """Return the address of an agent of the bead's run. The default `name_prefix` is the coder's."""
    name = f"{name_prefix}-{build_safe_filename(bead_id)[-70:]}".lower()
    return f"{name}@{rig.full_name}"
