from support.browser import chromium
from support.cli import chat, saved, stepwell

MARKUP = "</pre></td><script>document.title='run'</script><img src=x> &amp; 端口用 8150"


def test_the_report_stands_alone_and_shows_markup_as_text(tmp_path):
    log = saved(tmp_path / "a&amp;b.json", chat(MARKUP, *(f"Step {n}." for n in range(14)), steps=3))
    report = tmp_path / "out.html"
    found = stepwell(tmp_path / "home", "replay", log, "--window", "8k", "--json", "--report", report).json
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 390, "height": 800})
        asked, complaints = [], []
        page.on("request", lambda request: asked.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto(report.as_uri())

        assert (asked, complaints) == ([report.as_uri()], [])
        assert page.inner_text("h1") == log.name
        assert page.locator("script, img").count() == 0
        assert page.locator("svg circle").count() == found["commits"] > 0
        assert page.locator(".said").all_text_contents() == [said["text"] for said in found["userMessages"]]
        assert not page.locator(".said").last.is_visible()
        page.locator(".more summary").first.click()
        assert page.locator(".said").last.is_visible()
        page.locator(".block summary").first.click()
        assert MARKUP in page.locator("pre").first.inner_text()
        assert page.evaluate("document.documentElement.scrollWidth") == 390
