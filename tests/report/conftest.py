import shutil

import pytest

from tests.support.reports import play_troubled_run

# Without these, Chromium calls its maker at every start.
QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="session")
def troubled(demo, tmp_path_factory):
    """The folder of a scripted model's run in which much goes wrong."""
    out = tmp_path_factory.mktemp("troubled") / "run"
    play_troubled_run(demo, out)
    return out


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a file or a page's text. The test fails on a console error or an outside request."""
    problems, pages = [], []

    def note_request(request):
        if not request.url.startswith("data:") and request.resource_type != "document":
            problems.append(f"request: {request.url}")
        elif not request.url.startswith(("data:", "file:")):
            problems.append(f"navigation: {request.url}")

    def open_page(source, width=1200, **options):
        if isinstance(source, str):
            (file := tmp_path / f"page-{len(pages)}.html").write_text(source, encoding="utf-8")
            source = file
        page = browser.new_page(viewport={"width": width, "height": 800}, **options)
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("request", note_request)
        page.goto(source.as_uri())
        pages.append(page)
        return page

    open_page.problems = problems
    yield open_page
    for page in pages:
        page.close()
    assert problems == []
