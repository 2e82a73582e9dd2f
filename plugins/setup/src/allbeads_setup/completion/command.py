"""The `ab completion` command."""

from argparse import SUPPRESS, ArgumentParser, Namespace
from typing import TypedDict, final

from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.protocols.commands import Command, Group
from allbeads.screen import Screen
from allbeads_setup.completion.scripts import SCRIPTS, render_script
lazy from allbeads_setup.completion.candidates import Completion, complete_line


@final
class CompletionScript(TypedDict):
    """The script that enables completion in a shell."""

    shell: str
    script: str


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("shell", choices=list(SCRIPTS), help="the script's first comment says where it goes")
    # Only the scripts pass these flags.
    parser.add_argument("--line", help=SUPPRESS)
    parser.add_argument("--word", help=SUPPRESS)


def _run_command(host: Host, arguments: Namespace) -> CompletionScript | Completion:
    if arguments.line is None:
        return {"shell": arguments.shell, "script": render_script(arguments.shell)}
    result = complete_line(host, arguments.line)
    if arguments.word is not None:  # bash replaces only what follows the last `:` or `=`
        start = len(result["word"].removesuffix(arguments.word)) if result["word"].endswith(arguments.word) else 0
        result["candidates"] = {text[start:]: description for text, description in result["candidates"].items()}
    return result


def _render_result(screen: Screen, result: CompletionScript | Completion) -> None:
    if "script" in result:
        screen.out.write(result["script"])  # never wrapped
    else:
        screen.out.write("files\n" if result["files"] else "words\n")
        screen.out.writelines(f"{text}\t{description}\n" for text, description in result["candidates"].items())


@hookimpl
def ab_commands() -> list[Command]:
    """Return the `completion` command."""
    summary = "Print the completion script for a shell"
    return [Command("completion", Group.SET_UP, summary, _run_command, _render_result, _add_arguments)]
