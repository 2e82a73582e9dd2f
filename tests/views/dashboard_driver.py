"""A headless driver for dashboard tests.

Example:

    def test_detail_opens(user):
        async def scenario(driver):
            await driver.press_keys("j", "enter")
            await driver.wait_for_text("Title of a-2")

        run_dashboard_scenario(user, scenario, tab="kanban")

Textual has no public access to the rendered screen, the pending notifications or a character's key name, so the
driver uses private members for those.
"""

import asyncio
import html
import shutil
import time

from rich.cells import cell_len
from textual import events
from textual.keys import _character_to_key
lazy from playwright.async_api import async_playwright

from allbeads_views.dashboard.app import Dashboard
from allbeads_views.dashboard.launch import Launch

WAIT_TIMEOUT = 60


def run_dashboard_scenario(user, scenario, *, size=(80, 24), **options):
    """Await `scenario(driver)` on a started dashboard. `options` are the keyword arguments of `Launch`."""

    async def run_scenario():
        app = Dashboard(Launch(user.host(), **options))
        async with app.run_test(size=size, notifications=True) as pilot:
            driver = DashboardDriver(app, pilot)
            await driver.wait_until(lambda: app.health_monitor.health is not None)
            await driver.wait_until_idle()
            return await scenario(driver)

    return asyncio.run(run_scenario())


class DashboardDriver:
    """Sends input to a running dashboard, and reads its screen."""

    def __init__(self, app, pilot):
        self.app, self.pilot = app, pilot

    @property
    def text(self):
        return "\n".join(self.lines)

    @property
    def lines(self):
        return [strip.text for strip in self.render_strips()]

    @property
    def notifications(self):
        return [notification.message for notification in self.app._notifications]

    async def wait_until_idle(self):
        """Wait until all workers have finished and the screen is rendered."""
        for _ in range(2):
            await self.pilot.pause(0)
            await self.wait_until(lambda: all(worker.is_finished for worker in self.app.workers))
        await self.pilot.pause(0)

    async def press_keys(self, *keys):
        for key in keys:
            self.app.simulate_key(key)
            await self.wait_until_idle()

    async def type_text(self, text):
        for character in text:
            self.app.post_message(events.Key(_character_to_key(character), character))
        await self.wait_until_idle()

    async def click_text(self, text, times=1):
        await self.pilot.click(offset=self.find_text(text), times=times)
        await self.wait_until_idle()

    def find_text(self, text):
        """Return the (x, y) cell at which `text` starts."""
        for y, line in enumerate(self.lines):
            if text in line:
                return cell_len(line[: line.index(text)]), y
        raise AssertionError(f"{text!r} is not on the screen:\n{self.text}")

    async def wait_until(self, condition):
        deadline = time.monotonic() + WAIT_TIMEOUT
        while not condition():
            assert not self.app.return_code, "The dashboard exited with an error."
            assert time.monotonic() < deadline, f"Timed out. Notifications: {self.notifications}\n{self.text}"
            await asyncio.sleep(0.01)

    async def wait_for_text(self, *texts):
        await self.wait_until(lambda: all(map(self.text.__contains__, texts)))

    async def wait_for_text_removal(self, text):
        await self.wait_until(lambda: text not in self.text)

    async def wait_for_notification(self, text):
        """Wait for a notification that contains `text`, and then clear all notifications."""
        await self.wait_until(lambda: any(text in notification for notification in self.notifications))
        self.app.clear_notifications()
        await self.wait_until_idle()

    async def save_screenshot(self, path):
        """Save the screen as a PNG file."""
        rows = "".join(f"<div>{''.join(map(_format_segment_html, strip))}</div>" for strip in self.render_strips())
        css = "div{display:flex;height:19px}i{font-style:normal;flex:none;white-space:pre;overflow:hidden}"
        body = "margin:0;width:max-content;font:15px/19px 'DejaVu Sans Mono',monospace"
        async with async_playwright() as playwright:
            browser = await playwright.chromium.launch(
                executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
            )
            page = await browser.new_page()
            await page.set_viewport_size({"width": 9 * self.app.size.width, "height": 19 * self.app.size.height})
            await page.set_content(f'<style>{css}</style><body style="{body}">{rows}')
            await page.locator("body").screenshot(path=str(path))
            await browser.close()

    def render_strips(self):
        with self.app._context():
            return self.app.screen._compositor.render_strips()


def _format_segment_html(segment):
    style = segment.style.get_html_style() if segment.style else ""
    return f'<i style="width:{9 * segment.cell_length}px;{style}">{html.escape(segment.text)}</i>'
