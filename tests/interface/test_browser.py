"""The site in headless Chromium."""

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.needs import ROOT, program
from tests.support.stack import Stack

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def stack():
    program("chromium", "chromium-browser", "google-chrome")
    with Stack("embedded") as running:
        yield running


@pytest.fixture
def page(stack):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=program("chromium", "chromium-browser", "google-chrome")
        )
        page = browser.new_page(base_url=stack.url)
        page.errors, requested = [], []
        page.on("console", lambda message: message.type == "error" and page.errors.append(message.text))
        page.on("pageerror", lambda error: page.errors.append(str(error)))
        page.on("request", lambda request: requested.append(request.url))
        yield page
        browser.close()
    assert [url for url in requested if not url.startswith((stack.url, "data:"))] == []


def upload(page, content):
    page.goto("/")
    page.set_input_files("#file", {"name": "lending.csv", "mimeType": "text/csv", "buffer": content})
    page.get_by_role("button", name="Upload").click()


def test_from_upload_to_the_report_to_one_persons_page(page):
    upload(page, (ROOT / "examples/lending.csv").read_bytes())
    page.select_option("#favorable", "positive")
    page.get_by_label("Setting of income").fill("40000; 65000")
    page.get_by_role("button", name="Run the audit").click()
    expect(page.get_by_text("succeeded")).to_have_count(2)
    page.get_by_role("link", name="Open the report").click()
    expect(page.locator(".findings")).to_contain_text("four-fifths")
    expect(page.get_by_text("new bands start at 40000, 65000")).to_be_visible()
    assert page.locator("svg").count() >= 8

    page.goto("/")
    page.get_by_role("link", name="approved").click()
    page.get_by_label("Row id").fill("A-0042")
    page.get_by_role("button", name="Show the explanation").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Explanation for row A-0042")
    assert page.pdf(format="A4").count(b"/Type /Page\n") == 1
    assert page.errors == []


def test_errors_appear_beside_the_field_at_fault_and_entries_are_kept(page):
    upload(page, b"a,b\n1\n")
    expect(page.locator("#file-error")).to_contain_text("Line 2 has 1 field")
    upload(page, b"race,age,decision\n<b>x</b>,30,ok\ny,40,no\n")
    page.get_by_label("Reference group of race").fill("z")
    page.get_by_role("button", name="Run the audit").click()
    expect(page.locator("#prediction-error")).to_contain_text("'ok' is not a number")
    page.fill("#prediction_positive", "ok")
    page.get_by_role("button", name="Run the audit").click()
    expect(page.locator("#reference_0-error")).to_contain_text("whose values are '<b>x</b>', 'y'")
    expect(page.locator("#prediction_positive")).to_have_value("ok")


def test_the_api_reference_works_offline(page):
    page.goto("/docs")
    expect(page.get_by_text("/v1/access-log")).to_be_visible()
    assert page.errors == []


def test_once_a_key_exists_the_site_asks_for_it(page, stack):
    secret = stack.key("bank")["Authorization"].split()[1]
    page.goto("/")
    page.get_by_label("API key").fill(secret)
    page.get_by_role("button", name="Sign in").click()
    expect(page.get_by_text("None yet.")).to_have_count(2)
    upload(page, b"a,b\n1,2\n")
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Sign in")
