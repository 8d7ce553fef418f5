"""Real Chromium, and the panel as a user reaches it: from `stepwell panel`, or as a tab in `dsh web`."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
from importlib.resources import files

import pytest
from playwright.sync_api import expect, sync_playwright

PATIENCE_MS = 45_000
MARKUP = """<img id="planted" src="x" onerror="throw 1"><script>throw 2</script> &amp; {size} $&"""
# Chromium without its window costs a third of the time. With it, each new page loads the address bar's too.
_NO_ADDRESS_BAR = ["--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup,PreloadTopChromeWebUI"]
_BROWSERS = {
    "chromium-headless-shell": [],
    **dict.fromkeys(("chromium", "chromium-browser", "google-chrome"), _NO_ADDRESS_BAR),
}
_NO_GPU = ["--disable-gpu", "--disable-software-rasterizer"]
_OFFLINE = [
    "--disable-background-networking",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
# Drawn without a GPU, DSH's animations and blurs would keep a core busy.
_STILL = """*, ::before, ::after {
    animation-duration: 0s !important; transition: none !important; backdrop-filter: none !important }"""

expect.set_options(timeout=PATIENCE_MS)


@contextlib.contextmanager
def chromium():
    name = next(filter(shutil.which, _BROWSERS), None)
    if name is None:
        pytest.skip("no browser: install Chromium, such as Debian's `chromium-headless-shell` package")
    with sync_playwright() as playwright:
        flags = [*_OFFLINE, *_NO_GPU, *_BROWSERS[name]]
        yield playwright.chromium.launch(executable_path=shutil.which(name), args=flags)


@contextlib.contextmanager
def new_page(browser, *, width=1440, height=1000, **options):
    """Fails if the panel's scripts throw, or if anything is asked of another host than 127.0.0.1."""
    options = {"locale": "en-US", "viewport": {"width": width, "height": height}, **options}
    faults = []

    def thrown(error):
        if "/plugins/" not in (error.stack or "") or "stepwell" in error.stack:  # DSH's own are not ours.
            faults.append(error.stack)

    def asked(request):
        if request.url.startswith("http") and not request.url.startswith("http://127.0.0.1:"):
            faults.append(request.url)

    with contextlib.closing(browser.new_context(**options)) as context:
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()
        page.on("pageerror", thrown)
        page.on("request", asked)
        yield page
    assert not faults


@contextlib.contextmanager
def panel_alone(home):
    """Run `stepwell panel`, and give the address that it prints."""
    command = [sys.executable, "-m", "stepwell", "panel", "--no-open"]
    environment = {**os.environ, "STEPWELL_HOME": str(home)}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, encoding="utf-8") as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.terminate()


def log_in(page, dsh):
    # Without a network interface, DSH's page would wait for one.
    page.add_init_script("Object.defineProperty(navigator, 'onLine', { get: () => true })")
    notice = page.get_by_role("button", name="Continue").or_(
        page.get_by_role("button", name="继续", exact=True)
    )
    page.add_locator_handler(notice, lambda: notice.click(), times=1)
    page.goto(dsh.url)
    page.add_style_tag(content=_STILL)


def open_tab(page, name="Compaction", title="A test"):
    """Click the session with this title, then our tab. Gives the panel's frame."""
    page.get_by_role("treeitem", name=title).first.click()
    page.get_by_role("tab", name=name, exact=True).click()
    return page.frame_locator("iframe[title=Stepwell]")


def choose(page, name):
    """Open the conversation with this id from the first page, going back to that if need be."""
    first_page = page.locator(".listing:visible, .trail button")
    if first_page.first.evaluate("(element) => element.matches('button')"):
        page.locator(".trail button").click()
    page.locator(".listing button").filter(has=page.get_by_title(name, exact=True)).click()
    expect(page.locator(".trail code")).to_have_text(name)


def says(language, key):
    """A pattern for the page's text of this key, with any values."""
    words = json.loads((files("stepwell.panel") / f"static/words/{language}.json").read_bytes())
    return re.compile(".*".join(map(re.escape, re.split(r"\{.*?\}", words[key]))))


def overflowing(panel):
    """What would scroll sideways or is cut off at the side, in a page or a frame."""
    return panel.locator("html").evaluate(
        """(root) => [root, ...root.querySelectorAll('.card, .scroller, .toolbar, .pane, dialog')]
            .filter((element) => element.scrollWidth > element.clientWidth + 1)
            .map((element) => element.id || element.className || element.tagName)"""
    )


def rows(panel, state):
    """Those of the block list that are in this state."""
    return panel.locator(f"#blocks tr[data-state='{state}']")


def setting(panel, key):
    return panel.locator(f"[data-setting={key}]")


def enter(panel, key, text):
    """Type a setting's value and leave its field."""
    field = panel.locator(f"#setting-{key}")
    field.fill(text)
    field.blur()


def assert_no_markup(panel):
    assert panel.locator("#planted, main script, dialog script").count() == 0
