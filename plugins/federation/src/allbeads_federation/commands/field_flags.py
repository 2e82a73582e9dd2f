"""The arguments of the commands that write beads. Their names follow bd's."""

import json
from argparse import ArgumentParser, ArgumentTypeError, Namespace

from allbeads.cli.arguments import parse_count
from allbeads.errors import UsageError
from allbeads.host import Host
from allbeads.model import JsonValue
from allbeads_federation.commands.flags import add_actor_argument, parse_priority
from allbeads_federation.edits.fields import MAX_TEXT_BYTES, TEXT_FIELDS
from allbeads_federation.edits.writers import Caller

_MAX_METADATA_CONTAINERS = 90
_FIELD_ARGUMENTS = (
    "title",
    "status",
    "priority",
    "issue_type",
    "assignee",
    *TEXT_FIELDS,
    "external_ref",
    "estimated_minutes",
    "defer_until",
    "due_at",
    "metadata",
)


def get_caller(arguments: Namespace) -> Caller:
    """Return the values of `--actor`, `--context` and `--rig`."""
    return Caller(arguments.actor, arguments.context, arguments.rig)


def add_field_arguments(parser: ArgumentParser) -> None:
    """Add the flags with which `create` and `update` set a bead's fields."""
    parser.add_argument("--title", help="one line")
    parser.add_argument(
        "-t", "--type", dest="issue_type", metavar="TYPE", help="task, bug, feature, epic, chore or decision"
    )
    parser.add_argument("-p", "--priority", type=parse_priority, metavar="0-4", help="0 is the highest")
    parser.add_argument("-a", "--assignee", metavar="NAME", help="the user or agent who works on it")
    parser.add_argument("-d", "--description", metavar="TEXT", help="what to do, and why")
    parser.add_argument(
        "--body-file", metavar="FILE", help="read the description from a file, or with - from standard input"
    )
    parser.add_argument("--design", metavar="TEXT", help="how to do it")
    parser.add_argument("--acceptance", dest="acceptance_criteria", metavar="TEXT", help="the acceptance criteria")
    parser.add_argument("--notes", metavar="TEXT", help="working notes")
    parser.add_argument("--external-ref", metavar="REF", help="its name in another tracker")
    parser.add_argument(
        "-e",
        "--estimate",
        dest="estimated_minutes",
        type=parse_count,
        metavar="MINUTES",
        help="how long it should take",
    )
    parser.add_argument(
        "--defer", dest="defer_until", metavar="DATE", help="not ready before 2027-03-01, +6h, +2d or tomorrow"
    )
    parser.add_argument("--due", dest="due_at", metavar="DATE", help="when it is due; written as for --defer")
    parser.add_argument(
        "--metadata", type=_parse_metadata, metavar="JSON", help="a JSON object, merged into the existing metadata"
    )
    add_actor_argument(parser)


def get_field_values(host: Host, arguments: Namespace) -> dict[str, JsonValue]:
    """Return the fields that the arguments set, not yet validated."""
    fields = {field: value for field in _FIELD_ARGUMENTS if (value := getattr(arguments, field, None)) is not None}
    if arguments.body_file is not None:
        if "description" in fields:
            raise UsageError("The description is given twice.", "Use either --description or --body-file.")
        fields["description"] = host.read_input(arguments.body_file, MAX_TEXT_BYTES)
    return fields


def _parse_metadata(text: str) -> JsonValue:
    try:
        value = json.loads(text)
        json.dumps(value, allow_nan=False)
    except (ValueError, RecursionError) as error:
        raise ArgumentTypeError(f"this is not JSON: {error}") from None
    if not isinstance(value, dict) or text.count("{") + text.count("[") > _MAX_METADATA_CONTAINERS:
        limit = f"at most {_MAX_METADATA_CONTAINERS} objects and arrays"
        raise ArgumentTypeError(f"this must be a JSON object that holds {limit}")
    return value
