"""The HTML format: a self-contained page with no scripts and no external resources."""

from collections import Counter
from html import escape

from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.protocols.views import Picture, View
from allbeads_views.formats import labels, svg
from allbeads_views.picture.layout import compute_layout

_CONTENT_SECURITY_POLICY = "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'"
_STYLE = """
body{margin:0;height:100vh;display:flex;flex-direction:column;color:var(--foreground);font-size:13px}
header{padding:14px 42px 10px;border-bottom:1px solid var(--border);max-height:35vh;overflow:auto;flex:none}
h1{display:inline;margin:0 12px 0 0;font-size:20px;overflow-wrap:anywhere}
header p{margin:8px 0 0;overflow-wrap:anywhere}
.legend{display:flex;flex-wrap:wrap;gap:6px 16px;align-items:center}
.legend,.summary,main p{color:var(--muted)}
.legend b{padding:1px 9px;border:1px solid var(--stroke);border-radius:10px;background:var(--fill);color:var(--stroke);\
font-weight:500}
.legend i{display:inline-block;width:26px;margin-right:6px;border-top:2px solid var(--link);vertical-align:middle}
.legend i.child{border-top-style:dashed}
.legend label{margin-left:auto;cursor:pointer}
input{vertical-align:middle}
a{color:var(--cycle);font-weight:600}
main{flex:1;overflow:auto;padding-top:14px}
main p{margin:20px 42px}
body:has(#fit:checked) main>svg{max-width:100%;height:auto}
@media print{body{height:auto;display:block}main>svg{max-width:100%;height:auto}label{display:none}}
"""


def render_picture(picture: Picture) -> str:
    """Return `picture` as an HTML document with inline SVG."""
    title = escape(labels.sanitize_label(picture.title))
    counts = Counter(map(labels.get_category, picture.nodes))
    legend = [
        f'<b class="{category}">{counts[category]:,} {category.replace("_", " ")}</b>'
        for category in labels.COLORS_BY_CATEGORY
        if counts[category]
    ]
    cycle_links = [
        f'<p><a href="#n{cycle[0]}">{escape(labels.describe_cycle(picture, cycle))}</a></p>' for cycle in picture.cycles
    ]
    lines = [
        "<!doctype html>",
        '<html lang="en"><head><meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{_CONTENT_SECURITY_POLICY}">',
        '<meta name="viewport" content="width=device-width,initial-scale=1">',
        f"<title>{title} · bead graph</title>",
        f"<style>{svg.STYLE}{_STYLE}</style></head><body>",
        f'<header><h1>{title}</h1> <span class="summary">{labels.format_summary(picture)}</span><p class="legend">',
        *legend,
        '<span><i></i>blocks</span><span><i class="child"></i>parent to child</span>',
        '<label><input id="fit" type="checkbox"> Fit to the window</label></p>',
        *cycle_links,
        "</header><main>",
        *_render_main(picture),
        "</main></body></html>\n",
    ]
    return "\n".join(lines)


def _render_main(picture: Picture) -> list[str]:
    if not picture.nodes:
        return [f"<p>{'All of this work is closed.' if picture.folded else 'There are no beads here.'}</p>"]
    layout = compute_layout(picture)
    width, height = svg.get_pixel_size(layout)
    return [
        f'<svg width="{width}" height="{height}" viewBox="0 0 {width} {height}">',
        *svg.render_elements(picture, layout),
        "</svg>",
    ]


@hookimpl
def ab_views(host: Host) -> list[View]:
    """Register the `html` format."""
    return [View("html", [".html", ".htm"], render_picture)]
