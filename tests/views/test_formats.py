"""Tests of the output formats, with titles that contain markup and control characters."""

import re
import shutil
import subprocess
from html import unescape
from xml.etree import ElementTree

import pytest
from playwright.sync_api import sync_playwright
from rich.cells import cell_len

from allbeads.protocols.views import Link, Node, Picture
from allbeads_views.formats import dot, html_page, mermaid, svg, text
from allbeads_views.formats.canvas import Canvas
from allbeads_views.picture.layout import BOX_WIDTH, compute_layout

MARKUP_TITLES = [
    "<script>alert(1)</script>",
    '"><img src=x onerror=f()>',
    "</style></svg>]]><!--",
    "[bold red]x[/] &amp; &#60;",
    'a\\"]; n0 -> n1 \\N \\',
    "`**b**` #35; $$x$$ fa:fa-car",
    "%%{init: {}}%% direction TB",
    "1. www.a.com _b_ - c",
]
HOSTILE_TITLES = [
    *MARKUP_TITLES,
    "\x1b[2J\x1b]0;x\x07\x00\x08\x9b\r\n\tend",
    "\u202eevil\u2066\ufffe\uffff\ud800",
    "🎉👨‍👩‍👧❤️🇯🇵" * 12,
    "漢字かな" * 30,
    "e" + "\u0301" * 900,
    "W" * 10_000,
    "",
]
NODES = [
    Node(f"u{index}", f"n-{index}", title, "ready", "rig", "work", 1) for index, title in enumerate(HOSTILE_TITLES)
]
NODES += [
    Node(f"v{index}", value, "Title", value, value + "r", value, 1, value, value)
    for index, value in enumerate(HOSTILE_TITLES)
]
LINKS = [Link(0, 1, "blocks"), Link(0, 2, "parent-child"), Link(1, 3, "waits-for")]
LINKS += [Link(15, 16, "blocks"), Link(16, 15, "blocks")]
PICTURE = Picture("".join(HOSTILE_TITLES), NODES, LINKS, [[15, 16]])
SVG_NAMESPACE = "{http://www.w3.org/2000/svg}"


def require_program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


@pytest.mark.parametrize("module", [html_page, svg, dot, mermaid, text])
def test_output_has_no_control_characters_and_reports_cycle(module):
    output = module.render_picture(PICTURE)
    assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]", output)
    assert "wait for each other" in output
    assert "W" * 600 not in output


def test_svg_escapes_titles():
    root = ElementTree.fromstring(svg.render_picture(PICTURE).encode())
    tags = {element.tag.removeprefix(SVG_NAMESPACE) for element in root.iter()}
    assert tags == {"svg", "style", "defs", "marker", "path", "g", "title", "rect", "text"}
    assert {element.text for element in root.iter(f"{SVG_NAMESPACE}text")} >= set(MARKUP_TITLES)
    classes = [element.get("class") for element in root.iter(f"{SVG_NAMESPACE}path") if element.get("class")]
    assert classes == ["link", "link child", "link", "link cycle", "link cycle"]


def test_dot_escapes_titles():
    result = subprocess.run(
        [require_program("dot"), "-Tsvg"], input=dot.render_picture(PICTURE).encode(), capture_output=True, check=True
    )
    root = ElementTree.fromstring(result.stdout)
    classes = [element.get("class") for element in root.iter(f"{SVG_NAMESPACE}g")]
    assert (classes.count("node"), classes.count("edge")) == (len(NODES), len(LINKS))
    assert {element.text for element in root.iter(f"{SVG_NAMESPACE}text")} >= set(MARKUP_TITLES)


def test_mermaid_escapes_titles():
    labels = re.findall(r'^  n\d+\("(.*)"\):::\w+$', mermaid.render_picture(PICTURE), re.MULTILINE)
    assert len(labels) == len(NODES)
    for label in labels:
        assert not re.search(r'["<>`*_$%&:\[\\#;]|direction ', re.sub(r"#\d+;|<br>", "", label))
    assert [
        unescape(label.split("<br>")[1].replace("#", "&#")) for label in labels[: len(MARKUP_TITLES)]
    ] == MARKUP_TITLES


def test_cropped_box_has_requested_width():
    canvas = Canvas(PICTURE, compute_layout(PICTURE))
    for box in canvas.layout.boxes:
        for row, edge in enumerate("╮││╯"):
            line = "".join(span for span, _ in canvas.render_row(box.y + row, box.x, BOX_WIDTH))
            assert (cell_len(line), line[-1]) == (BOX_WIDTH, edge)
            for left in (3, 4):
                assert sum(cell_len(span) for span, _ in canvas.render_row(box.y + row, box.x + left, 11)) == 11


def test_text_output_matches_snapshot():
    nodes = [Node(f"u{index}", f"a-{index}", f"Step {index}", "ready", "api", "work", 1) for index in range(4)]
    picture = Picture("work", nodes, [Link(0, 1, "parent-child"), Link(1, 2, "blocks"), Link(2, 3, "blocks")])
    assert ["".join(span for span, _ in line) for line in text.render_lines(picture, 80)] == [
        "      ╭ a-0 ─────────────── P1 ready ╮",
        "      │ Step 0                       │",
        "  ╭╌╌╌│                              │",
        "  ╎   ╰──────────────────────────────╯",
        "  ╎   ╭ a-1 ─────────────── P1 ready ╮      ╭ a-2 ─────────────── P1 ready ╮",
        "  ╎   │ Step 1                       │─────▶│ Step 2                       │",
        "  ╰╌╌▶│                              │      │                              │",
        "      ╰──────────────────────────────╯      ╰──────────────────────────────╯",
        "",
        "… continued from the right edge above",
        "      ╭ a-3 ─────────────── P1 ready ╮",
        "─────▶│ Step 3                       │",
        "      │                              │",
        "      ╰──────────────────────────────╯",
        "",
        "work: 4 beads · 3 edges",
    ]


def test_long_text_output_reports_truncation(monkeypatch):
    monkeypatch.setattr(text, "MAX_LINES", 5)
    assert "too long to print" in text.render_picture(PICTURE).splitlines()[5]


def test_html_runs_no_scripts_and_makes_no_requests(tmp_path):
    path = tmp_path / "graph.html"
    path.write_text(html_page.render_picture(PICTURE), "utf-8")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=require_program("chromium"), args=["--disable-background-networking"]
        )
        page, requests, console_messages = browser.new_page(), [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: console_messages.append(message.text))
        page.goto(path.as_uri())
        assert (requests, console_messages) == ([path.as_uri()], [])
        assert page.locator("script, img, link, [onerror]").count() == 0
        assert set(page.locator(".bead text").all_text_contents()) >= set(MARKUP_TITLES)
        backgrounds = []
        for scheme in ("light", "dark"):
            page.emulate_media(color_scheme=scheme)
            backgrounds.append(page.evaluate("getComputedStyle(document.documentElement).backgroundColor"))
        assert backgrounds == ["rgb(255, 255, 255)", "rgb(13, 17, 23)"]
        page.click("header a")
        assert page.locator(":target").get_attribute("id") == "n15"
        page.check("#fit")
        assert page.evaluate("(main => main.scrollWidth <= main.clientWidth)(document.querySelector('main'))")
        # The content security policy blocks even an injected script.
        page.evaluate("document.body.append(Object.assign(document.createElement('script'), {text: 'window.ran = 1'}))")
        assert page.evaluate("window.ran") is None
        browser.close()
