import csv
import shutil

import pytest

from helpers import crop, save

HOSTILE = '=1+1 </script><img src=x onerror="document.title=1">'


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium)


@pytest.fixture
def open_page(browser):
    page, problems = browser.new_page(), []
    page.on("pageerror", problems.append)
    page.on("request", lambda request: request.url.startswith(("file:", "data:")) or problems.append(request.url))
    yield lambda path: page.goto(path.as_uri()) and page
    assert problems == []
    page.close()


def test_the_report_shows_people_latency_and_skipped_files(gallery, cameras, open_page):
    (cameras / "<b>empty.jpg").touch()
    save(cameras / "@<i>cam/20250602_090000.jpg", crop(0, 9))
    people = gallery.run(cameras)["people"]
    gallery.name("P1", HOSTILE)
    page = open_page(gallery.store.folder / "report.html")
    assert page.locator("article").count() == people and page.locator("h3").first.inner_text() == HOSTILE
    assert page.evaluate("[...document.images].every((image) => image.naturalHeight === 128)")
    assert page.locator(".track i").count() >= 18 and page.title() == "People seen"
    assert all(text in page.inner_text("body") for text in ("decode", "<b>empty.jpg", "the file is empty", "@<i>cam"))
    page.fill("input", "script")
    assert page.locator("article").count() == 1


def test_names_stay_text_in_a_spreadsheet(gallery, tmp_path):
    save(tmp_path / "in/-2+3/a.jpg", crop(0))
    gallery.run(tmp_path / "in"), gallery.name("P1", HOSTILE)
    [row] = csv.DictReader((gallery.store.folder / "sightings.csv").read_text("utf-8").splitlines())
    assert (row["person"], row["camera"]) == (f"'{HOSTILE}", "'-2+3")


def test_a_large_gallery_is_shown_a_page_at_a_time(gallery, tmp_path, open_page):
    for shot in range(60):
        save(tmp_path / f"in/{shot}.jpg", crop(0, shot))
    gallery.run(tmp_path / "in")
    for sighting in gallery.sightings("P1")[1:]:
        gallery.split("P1", [sighting["sighting"]])
    page = open_page(gallery.store.folder / "report.html")
    assert page.locator("article").count() == 50
    page.click("button")
    assert page.locator("article").count() == len(gallery.people()) > 50 and page.is_hidden("button")


def test_the_search_report_explains_each_match(gallery, cameras, tmp_path, open_page):
    gallery.run(cameras)
    gallery.search(crop(1, 30), top=3, report=tmp_path / "why.html")
    page = open_page(tmp_path / "why.html")
    assert (page.locator("article").count(), page.locator("img").count()) == (3, 18)
    assert 9 <= page.locator("line").count() <= 18
