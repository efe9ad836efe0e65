"""The offline pages."""

import csv
import zipfile

from playwright.sync_api import expect

from qareid.runtime.gallery import snapshot
from qareid.runtime.gallery.explaining import explain_matches

from helpers import crop, save

HOSTILE = '=1+1 </script><img src=x onerror="document.title=1">'


def report_of(gallery, address=""):
    return f"{(gallery.store.folder / 'report.html').as_uri()}#/{address}"


def test_the_report_shows_people_and_all_folders_skipped_files_as_text(gallery, cameras, tmp_path, page):
    (cameras / "<b>empty.jpg").touch()
    gallery.run(cameras)
    save(tmp_path / "second/@<i>cam/20250602_090000.jpg", crop(0, 9))
    people = gallery.run(tmp_path / "second")["people"]
    gallery.name("P1", HOSTILE)
    page.goto(report_of(gallery))
    expect(page.locator(".tile")).to_have_count(people)
    expect(page.locator("main")).to_contain_text(f"About {people} people")
    page.get_by_role("searchbox").fill("script")
    expect(page.locator(".tile b")).to_have_text([HOSTILE])
    page.get_by_role("link", name="See why").click()
    for text in ("<b>empty.jpg", "The file is empty", "Reading a frame"):
        expect(page.locator("main")).to_contain_text(text)
    page.go_back()
    expect(page.get_by_role("searchbox")).to_have_value("script")
    expect(page.locator(".tile")).to_have_count(1)
    assert page.title() == "People seen"


def test_every_visit_has_its_time_and_camera_and_opens(gallery, tmp_path, page):
    names = [f"north building, second floor, corridor camera {number:02}" for number in range(10)]
    for number, name in enumerate(names):
        save(tmp_path / f"in/{name}/20250602_08{number:02}00.jpg", crop(0, number))
    save(tmp_path / "in/shed/snapshot.jpg", crop(0)[:, 12:-12])
    gallery.run(tmp_path / "in")
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(report_of(gallery, "visits"))
    expect(page.locator(".tile .camera")).to_have_text(["shed", *names[::-1]])
    expect(page.locator(".tile time").first).to_contain_text("≈")
    expect(page.locator(".tile img").nth(1)).to_have_css("object-fit", "contain")
    assert page.locator("html").evaluate("(root) => root.scrollWidth") == 360
    page.get_by_label("Period").select_option("between")
    page.get_by_label("From").fill("2025-06-02T08:03")
    page.get_by_label("To", exact=True).fill("2025-06-02T08:04")
    expect(page.locator(".tile time")).to_have_text(["08:04:00", "08:03:00"])
    page.locator(".tile a").first.press("Enter")
    page.reload()
    expect(page.get_by_role("dialog")).to_contain_text(f"{names[4]}/20250602_080400.jpg")
    page.keyboard.press("Escape")
    expect(page.get_by_role("dialog")).to_have_count(0)
    expect(page.locator(".tile")).to_have_count(2)


def test_a_large_gallery_is_shown_a_page_at_a_time(gallery, tmp_path, page, monkeypatch):
    monkeypatch.setattr(snapshot, "MOST_PICTURES", 5), monkeypatch.setattr(snapshot, "MOST_DETAILED", 10)
    for shot in range(70):
        save(tmp_path / f"in/{shot}.jpg", crop(shot % 2, shot))
    gallery.run(tmp_path / "in")
    page.goto(report_of(gallery, "visits"))
    expect(page.locator(".tile")).to_have_count(60)
    page.get_by_role("button", name="Show more (10 left)").click()
    expect(page.locator(".tile")).to_have_count(70)
    page.get_by_role("link", name="About").click()
    expect(page.locator("main")).to_contain_text("5 pictures of 70")


def test_names_stay_text_in_a_spreadsheet(gallery, tmp_path):
    save(tmp_path / "in/-2+3/a.jpg", crop(0))
    gallery.run(tmp_path / "in"), gallery.name("P1", HOSTILE)
    [row] = csv.DictReader((gallery.store.folder / "sightings.csv").read_text("utf-8").splitlines())
    assert (row["person"], row["camera"]) == (f"'{HOSTILE}", "'-2+3")


def test_the_search_page_explains_matches_and_follows_corrections(gallery, tmp_path, page):
    seen = [gallery.add(crop(person), f"camera {person}")[0] for person in range(4)]
    gallery.search(crop(1, 1), top=4, report=(path := tmp_path / "why.html"))
    page.goto(path.as_uri())
    expect(page.locator(".verdict")).to_contain_text(f"ikely Person {seen[1]['person_id']}")
    expect(page.locator(".match").first).to_contain_text("stranger")
    assert page.locator(".why line").count() > 0 and page.locator(".why").count() < 4
    gallery.merge(gallery.name(seen[0]["person_id"], HOSTILE)["person_id"], seen[1]["person_id"])
    page.reload()
    expect(page.locator(".verdict")).to_contain_text(HOSTILE)
    gallery.search(crop(1, 1), cameras="camera 2", report=(filtered := tmp_path / "filtered.html"))
    page.goto(filtered.as_uri())
    expect(page.locator(".verdict")).to_contain_text("match")
    expect(page.locator(".answer")).to_contain_text(f"Outside these filters, the best match is {HOSTILE}")
    gallery.forget(HOSTILE)
    assert not path.exists()


def test_a_stranger_is_drawn_with_fewer_lines_than_a_match(gallery, engine):
    keys = [gallery.add(crop(person), "door")[0]["sighting"] for person in range(8)]
    why = explain_matches(gallery.store, engine, crop(0, 1), keys, "any")
    own, *others = (len(why[key]["links"]) for key in keys)
    assert own >= 3 and sum(others) / len(others) < own / 2


def test_the_evidence_page_opens_alone(gallery, tmp_path, page):
    gallery.name(gallery.add(crop(0), "door", 1e9)[0]["person_id"], HOSTILE)
    gallery.add(crop(0, 1), "yard", 1e9 + 60)
    gallery.evidence(HOSTILE, tmp_path / "case.zip")
    with zipfile.ZipFile(tmp_path / "case.zip") as archive:
        archive.extract("index.html", tmp_path)
    page.goto((tmp_path / "index.html").as_uri())
    expect(page.locator("h1")).to_have_text(HOSTILE)
    expect(page.locator(".tile .badge")).to_have_text(["Confirmed", "Inferred"])
    page.locator(".route a").first.click()
    expect(page.get_by_role("dialog")).to_contain_text("in the group that a user named")
