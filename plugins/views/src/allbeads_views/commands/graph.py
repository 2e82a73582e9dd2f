"""`ab graph`: print or export the dependency graph."""

import shutil
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from typing import Any, NotRequired, TypedDict, cast

from allbeads.cli.arguments import CommaListAction, parse_count
from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.protocols.commands import Command, Group
from allbeads.protocols.views import Link, Node, Picture, View
from allbeads.screen import Screen
lazy from allbeads_federation.api import NO_RIGS_MESSAGE, Fleet
lazy from allbeads_views.formats import export, text
lazy from allbeads_views.formats.labels import count_beads, format_summary
lazy from allbeads_views.picture.selection import load_picture


class PictureResult(TypedDict):
    """The result without a format: a `Picture`, with each `Node` and `Link` as an object of its fields."""

    title: str
    nodes: list[dict[str, Any]]
    links: list[dict[str, Any]]
    cycles: Sequence[Sequence[int]]
    folded: int
    left_out: int


class ExportResult(TypedDict):
    """The result with a format. It has `path` if a file was written, and otherwise `text`."""

    format: str
    text: NotRequired[str]
    path: NotRequired[str]
    title: str
    summary: str
    beads: int
    edges: int
    cycles: list[list[str]]
    folded: int
    left_out: int


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("ref", nargs="?", metavar="REF", help="only this bead and its descendants")
    parser.add_argument("-o", "--out", metavar="FILE", help="write a .html, .svg, .dot, .mmd or .txt file")
    parser.add_argument("-f", "--format", metavar="NAME", help="html, svg, dot, mermaid, text, or a plugin's")
    parser.add_argument(
        "--context", action=CommaListAction, metavar="NAME", help="only these contexts; an export defaults to one"
    )
    parser.add_argument("--rig", metavar="NAME", help="only this rig")
    parser.add_argument("--all", "--closed", action="store_true", help="include closed beads")
    parser.add_argument("--blockers", action="store_true", help="include direct and indirect blockers, in any rig")
    parser.add_argument("-n", "--limit", type=parse_count, default=0, metavar="N", help="only the N most urgent beads")


def _run_graph(host: Host, arguments: Namespace) -> PictureResult | ExportResult:
    path = export.resolve_output_path(host, arguments.out) if arguments.out not in (None, "-") else None
    view = _select_view(host, arguments, path)
    contexts = arguments.context or ()
    if view and not contexts:
        contexts = export.infer_export_contexts(host, arguments.ref, arguments.rig)
    picture = load_picture(
        host,
        arguments.ref,
        contexts=contexts,
        rig=arguments.rig,
        include_closed=arguments.all,
        include_blockers=arguments.blockers,
        limit=arguments.limit or None,
    )
    if not picture.nodes and not Fleet(host).visible_rigs:
        host.screen.footnote(NO_RIGS_MESSAGE)
    elif picture.folded and not (view and picture.nodes):
        host.screen.footnote("`--all` draws the closed beads too.")
    return _export_picture(view, picture, path) if view else _serialize_picture(picture)


def _select_view(host: Host, arguments: Namespace, path: str | None) -> View | None:
    if arguments.format:
        return export.get_view_by_name(host, arguments.format)
    if arguments.out == "-":
        return export.get_view_by_name(host, "html")
    return export.get_view_for_path(host, path) if path else None


def _serialize_picture(picture: Picture) -> PictureResult:
    return PictureResult(
        title=picture.title,
        nodes=[node._asdict() for node in picture.nodes],
        links=[link._asdict() for link in picture.links],
        cycles=picture.cycles,
        folded=picture.folded,
        left_out=picture.left_out,
    )


def _export_picture(view: View, picture: Picture, path: str | None) -> ExportResult:
    result = ExportResult(
        format=view.name,
        title=picture.title,
        summary=format_summary(picture),
        beads=count_beads(picture),
        edges=len(picture.links),
        cycles=[[picture.nodes[index].uri for index in cycle] for cycle in picture.cycles],
        folded=picture.folded,
        left_out=picture.left_out,
    )
    if path is None:
        result["text"] = export.render_view(view, picture)
    else:
        export.write_picture(view, picture, path)
        result["path"] = path
    return result


def _render_result(screen: Screen, result: PictureResult | ExportResult) -> None:
    if "format" in result:
        _render_export(screen, cast("ExportResult", result))
        return
    nodes = [Node(**node) for node in result["nodes"]]
    links = [Link(**link) for link in result["links"]]
    picture = Picture(result["title"], nodes, links, result["cycles"], result["folded"], result["left_out"])
    width = shutil.get_terminal_size().columns if screen.out.isatty() else text.FILE_WIDTH
    for line in text.render_lines(picture, width):
        screen.line(*line)


def _render_export(screen: Screen, result: ExportResult) -> None:
    if "text" in result:
        screen.out.write(result["text"])
        return
    screen.line("Wrote ", (result["path"], "cyan"), f" ({result['title']}): {result['summary']}")
    if result["cycles"]:
        screen.line(("`ab dep cycles` names the beads that wait for each other.", "magenta"))


@hookimpl
def ab_commands() -> list[Command]:
    """Register `ab graph` and `ab relay graph`."""
    summary = "Draw the graph here, or as HTML, SVG, DOT or Mermaid"
    command = Command("graph", Group.EXPLAIN, summary, _run_graph, _render_result, _add_arguments)
    return [command, command._replace(name="relay graph", group=Group.SUPERVISE, summary="The same as `ab graph`")]
