"""Tests of the viewer's page in Chromium. They share a server and a page, and each rewrites the stores."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from allbeads.testing import User, bead
from allbeads_views.browser import open_secret_url
from tests.relay.helpers import RelayHarness, build_report_script
from tests.views.test_viewer_server import ViewerServer

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
expect.set_options(timeout=60_000)

HOSTILE_TITLES = [
    '<img src="x" onerror="document.title=1"><script>document.title=1</script>',
    "[bold red]x[/] \x1b[31m `a` \u202eright",
    "🧵 漢字" * 40,
    "W" * 10_000,
]


class ViewerPage:
    def __init__(self, browser, user, server):
        self.user, self.server, self.errors = user, server, []
        self.page = page = browser.new_page(viewport={"width": 1300, "height": 700})
        page.set_default_timeout(60_000)
        page.on("console", lambda message: self.errors.append(message.text))
        page.on("pageerror", self.errors.append)
        page.on("request", self._check_request)
        self.find = page.locator
        self.press_key = page.keyboard.press
        self.notifications, self.detail = self.find("#notifications"), self.find("#detail")

    def _check_request(self, request):
        url = request.url.partition("#")[0]
        if self.server.token in url or not url.startswith((f"{self.server.origin}/", self.user.home.as_uri())):
            self.errors.append(request.url)

    def find_tile(self, name, within="#graph"):
        return self.find(f'{within} .tile[data-uri$="/{name}"]')

    def find_card(self, name, status):
        return self.find_tile(name, f'[data-status="{status}"]')

    def find_link(self, blocker, dependent):
        return self.find(f'.link[data-start$="/{blocker}"][data-end$="/{dependent}"]')

    def find_button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def get_center(self, element):
        box = element.bounding_box()
        return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2

    def drag_element(self, start, end):
        self.page.mouse.move(*self.get_center(start))
        self.page.mouse.down()
        self.page.mouse.move(*self.get_center(end), steps=2)
        self.page.mouse.up()

    def drag_dependency(self, blocker, dependent):
        self.press_key("f")
        self.drag_element(self.find_tile(blocker).locator(".handle"), self.find_tile(dependent))

    def get_transform(self):
        return self.find("#scene").get_attribute("style")

    def expect_nodes(self, *names):
        expect(self.find("#nodes .id")).to_have_text(list(names))


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
        with playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags) as launched:
            yield launched


@pytest.fixture(scope="module")
def shared_viewer(browser, tmp_path_factory):
    user = User(tmp_path_factory.mktemp("home"))
    for rig, context in (("api", "work"), ("web", "work"), ("blog", "personal")):
        user.add_rig(rig, context=context)
    with ViewerServer(user, "--no-open") as server:
        viewer = ViewerPage(browser, user, server)
        viewer.page.goto(server.url)
        expect(viewer.find("#empty")).to_contain_text("No beads yet")
        yield viewer
        viewer.page.close()


@pytest.fixture
def viewer(shared_viewer):
    old = bead("api-0", status="closed")
    first = bead("api-1", title="Rotate keys", priority=1, description="Use **care**.", labels=["auth"])
    shared_viewer.user.write_store("api", old, first, bead("api-2", "api-1"))
    shared_viewer.user.write_store("web", bead("web-1"))
    shared_viewer.user.write_store("blog", bead("blog-1"))
    shared_viewer.page.evaluate("sessionStorage.removeItem('ui-state')")
    shared_viewer.page.reload()
    shared_viewer.expect_nodes("blog-1", "api-1", "api-2", "web-1")
    yield shared_viewer
    errors, shared_viewer.errors[:] = shared_viewer.errors[:], []
    assert errors == []


def test_graph_pan_zoom_filter_and_focus(viewer):
    assert "token" not in viewer.page.url and viewer.page.context.cookies() == []
    before = viewer.find_tile("api-1").bounding_box()
    assert before["x"] < viewer.find_tile("api-2").bounding_box()["x"]
    viewer.drag_element(viewer.find_tile("api-1"), viewer.find_tile("api-2"))
    assert viewer.find_tile("api-1").bounding_box()["x"] > before["x"] + 100
    for zoom in (
        lambda: viewer.page.mouse.wheel(0, -100),
        viewer.find_button("Zoom in").click,
        lambda: viewer.press_key("-"),
    ):
        style = viewer.get_transform()
        zoom()
        expect(viewer.find("#scene")).not_to_have_attribute("style", style)
    assert viewer.find_tile("api-1").bounding_box()["width"] > before["width"]
    viewer.find_button("Fit").click()
    assert viewer.find_tile("api-1").bounding_box() == before

    viewer.find("#closed").check()
    viewer.expect_nodes("blog-1", "api-0", "api-1", "api-2", "web-1")
    viewer.press_key("c")
    for text, names in (("@personal", ["blog-1"]), ("@work #p1 /rotate", ["api-1"]), ("nonsense", [])):
        viewer.find("#filter").fill(text)
        viewer.expect_nodes(*names)
    expect(viewer.find("#empty")).to_contain_text("Nothing matches")
    viewer.find("#filter").fill("")
    viewer.find_tile("web-1").wait_for()
    viewer.find_tile("api-1").click()
    expect(viewer.detail.locator("strong")).to_have_text("care")
    viewer.detail.locator(".related").click()
    expect(viewer.detail.locator("h2")).to_have_text("Title of api-2")
    viewer.find_button("Focus").click()
    viewer.expect_nodes("api-1", "api-2")
    viewer.find("#focus").click()
    viewer.expect_nodes("blog-1", "api-1", "api-2", "web-1")


def test_add_remove_and_restore_dependencies(viewer):
    viewer.drag_dependency("api-2", "web-1")
    expect(viewer.find_link("api-2", "web-1")).to_have_count(1)
    assert "external:api:api-2" in (viewer.user.home / "web/.beads/issues.jsonl").read_text()
    viewer.drag_dependency("web-1", "api-1")
    expect(viewer.notifications).to_contain_text(
        "would close a cycle: bead://api/api-1 → bead://web/web-1 → bead://api/api-2"
    )
    viewer.drag_dependency("blog-1", "api-1")
    expect(viewer.find_link("blog-1", "api-1")).to_have_count(1)
    assert "blog" not in (viewer.user.home / "api/.beads/issues.jsonl").read_text()
    viewer.user.json("dep", "remove", "api-1", "blog-1")
    expect(viewer.find_link("blog-1", "api-1")).to_have_count(0)

    viewer.press_key("f")
    viewer.page.mouse.click(*viewer.get_center(viewer.find_link("api-1", "api-2").locator(".hit-area")))
    viewer.find_button("Remove").click()
    expect(viewer.find_link("api-1", "api-2")).to_have_count(0)
    viewer.find_button("Undo").click()
    expect(viewer.find_link("api-1", "api-2")).to_have_count(1)
    viewer.find_tile("api-2").click()
    viewer.find_button("Remove the edge with bead://web/web-1").click()
    expect(viewer.find_link("api-2", "web-1")).to_have_count(0)
    assert viewer.user.json("show", "web-1")["state"] == "ready"


def test_create_bead_and_change_status(viewer):
    viewer.find_tile("api-1").click()
    viewer.find_button("New bead").click()
    viewer.find("[name=title]").fill(" ")
    viewer.find("[name=rig]").select_option("work/api")
    viewer.find_button("Create").click()
    expect(viewer.find("#create-dialog .error")).to_contain_text("title is empty")
    viewer.find("[name=issue_type]").select_option("bug")
    viewer.find("[name=parent]").check()
    viewer.find("[name=title]").fill("Leak")
    viewer.press_key("Enter")
    expect(viewer.detail.locator("h2")).to_have_text("Leak")
    viewer.find("#status").select_option("in_progress")
    expect(viewer.find_tile("api-1.1")).to_have_attribute("data-state", "in_progress")
    created = viewer.user.json("show", "api-1.1")
    assert (created["title"], created["issue_type"], created["status"]) == ("Leak", "bug", "in_progress")


def test_board_drag_and_pagination(viewer):
    viewer.find_button("Board").click()
    viewer.drag_element(viewer.find_card("web-1", "open"), viewer.find('[data-status="in_progress"]'))
    expect(viewer.find_card("web-1", "in_progress")).to_be_visible()
    expect(viewer.find_card("api-1", "open")).to_have_attribute("data-state", "ready")
    expect(viewer.find_card("api-2", "blocked")).to_contain_text("waits for api-1")
    viewer.drag_element(viewer.find_card("api-2", "blocked"), viewer.find('[data-status="closed"]'))
    expect(viewer.notifications).to_contain_text("was not closed, as it waits for api-1")
    viewer.find_button("Close anyway").click()
    expect(viewer.find_card("api-2", "closed")).to_be_visible()

    viewer.user.write_store("blog", *(bead(f"blog-{n}") for n in range(60)))
    pagination = viewer.find('[data-status="open"] .pagination')
    expect(pagination).to_contain_text("50 of 61")
    pagination.get_by_label("Next page").click()
    expect(viewer.find('[data-status="open"] .tile')).to_have_count(11)
    viewer.user.write_store("blog")
    expect(viewer.find('[data-status="open"] .id')).to_have_text(["api-1"])


def test_keyboard_only_operation(viewer):
    viewer.press_key("/")
    viewer.page.keyboard.type("@work\n")
    viewer.expect_nodes("api-1", "api-2", "web-1")
    viewer.press_key("j")
    viewer.press_key("ArrowRight")
    expect(viewer.detail.locator("h2")).to_have_text("Title of api-2")
    viewer.press_key("d")
    viewer.page.keyboard.type("web-1\n")
    expect(viewer.find_link("web-1", "api-2")).to_have_count(1)
    viewer.press_key("Escape")
    viewer.press_key("s")
    expect(viewer.find("#status:open")).to_be_focused()
    viewer.find("#detail h2").click()
    expect(viewer.find("#status:open")).to_have_count(0)
    viewer.press_key("b")
    viewer.find_card("api-2", "blocked").wait_for()
    viewer.press_key("Shift+ArrowRight")
    viewer.find_button("Close anyway").wait_for()
    viewer.press_key("y")
    viewer.find_card("api-2", "closed").wait_for()
    viewer.press_key("h")
    expect(viewer.find_card("api-1", "open")).to_have_attribute("aria-current", "true")
    viewer.press_key("o")
    viewer.expect_nodes("api-1")
    for key, dialog in (("?", "#help-dialog"), ("n", "#create-dialog")):
        viewer.press_key(key)
        expect(viewer.find(dialog)).to_be_visible()
        viewer.press_key("Escape")
    light = viewer.page.evaluate("getComputedStyle(document.body).backgroundColor")
    viewer.press_key("t")
    expect(viewer.find("body")).not_to_have_css("background-color", light)


def test_external_change_preserves_viewport_selection_and_input(viewer):
    viewer.find_tile("api-1").click()
    viewer.find("#blocker").wait_for()
    viewer.press_key("Shift+ArrowDown")
    viewer.find("#blocker").fill("half")
    viewport = viewer.get_transform()
    viewer.user.json("update", "api-1", "--title", "Renamed")
    expect(viewer.find_tile("api-1")).to_contain_text("Renamed")
    expect(viewer.detail.locator("h2")).to_have_text("Renamed")
    expect(viewer.find_tile("api-1")).to_have_attribute("aria-current", "true")
    expect(viewer.find("#blocker")).to_be_focused()
    assert (viewer.get_transform(), viewer.find("#blocker").input_value()) == (viewport, "half")
    viewer.user.json("delete", "api-1", "--force")
    expect(viewer.detail).to_contain_text("There is no bead")


def test_cycle_and_unresolved_blocker_are_drawn(viewer):
    viewer.user.write_store("web", bead("web-1", "web-2"), bead("web-2", "web-1", "external:gone:x"))
    expect(viewer.find(".link.cyclic")).to_have_count(2)
    expect(viewer.find("#summary")).to_contain_text("1 cycle")
    viewer.press_key("f")
    viewer.find_tile("web-2").click()
    viewer.find_button("Remove the edge with bead://gone/x").click()
    expect(viewer.find('#nodes [data-state="unresolved"]')).to_have_count(0)
    viewer.find_button("Undo").click()
    expect(viewer.find('#nodes [data-state="unresolved"]')).to_have_count(1)


def test_hostile_text_is_escaped(viewer):
    text = f"{HOSTILE_TITLES[0]}\n\n![picture](/picture.png)"
    comments = [{"id": 1, "issue_id": "web-0", "author": HOSTILE_TITLES[0], "text": text}]
    beads = [
        bead(f"web-{n}", title=title, description=text, comments=comments) for n, title in enumerate(HOSTILE_TITLES)
    ]
    viewer.user.write_store("web", *beads)
    viewer.find_tile("web-3").wait_for()
    for key, view in (("g", "#graph"), ("b", "#board")):
        viewer.press_key(key)
        expect(viewer.find_tile("web-0", view).locator(".title")).to_have_text(HOSTILE_TITLES[0])
        boxes = [viewer.find_tile(record["id"], view).bounding_box() for record in beads]
        assert len({round(box["width"]) for box in boxes}) == 1 and max(box["height"] for box in boxes) < 110
    for record in beads[0], beads[3]:
        viewer.find_tile(record["id"], "#board").click()
        expect(viewer.detail.locator("h2")).to_have_text(record["title"])
        assert viewer.detail.evaluate("pane => pane.scrollWidth <= pane.clientWidth")
    expect(viewer.detail.locator(".comment")).to_contain_text(HOSTILE_TITLES[0])
    assert viewer.find("main img, main script").count() == 0 and viewer.page.title() == "AllBeads"


def test_detail_shows_run_evidence(browser, user):
    project = RelayHarness(user)
    project.set_provider("first", coder=f"echo '<b>bad</b>' > app.txt; {build_report_script('success')}")
    user.run("relay", "run", "app-1")
    with ViewerServer(user, "--no-open") as server:
        viewer = ViewerPage(browser, user, server)
        viewer.page.goto(server.url)
        viewer.find_tile("app-1").click()
        expect(viewer.detail.locator('dd [data-color="red"]')).to_have_text("failed")
        expect(viewer.detail).to_contain_text("relay/app-1")
        expect(viewer.detail).not_to_contain_text("checkpoint")
        viewer.page.close()
    assert viewer.errors == []


def test_missing_token_no_rigs_and_stopped_server(browser, user):
    user.env["BROWSER"] = "true"
    with ViewerServer(user, "--no-open") as server, open_secret_url(user.host(), server.url):
        viewer = ViewerPage(browser, user, server)
        viewer.page.goto(server.origin)
        expect(viewer.find("#connection")).to_contain_text("no valid token")
        viewer.page.goto(next((user.home / ".cache/allbeads/viewer").iterdir()).as_uri())
        expect(viewer.find("#empty")).to_contain_text("ab init")
        user.add_rig("api", bead("api-1"))
        viewer.expect_nodes("api-1")
        assert viewer.errors == []
        server.process.terminate()
        expect(viewer.find("#connection")).to_contain_text("The server is gone")
        assert server.process.communicate(timeout=60) == ("", "")
        viewer.page.close()
