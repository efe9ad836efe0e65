import pytest
from playwright.sync_api import expect

from qareid.runtime.service.desks import Branch

from helpers import crop, frame, save, save_clip, walk
from services import TOKEN, Hook, send, served

HOSTILE = '<img src=x onerror="document.title=1">/#?'


@pytest.fixture
def client(gallery, engine, detector, page):
    """With three people, each seen on two cameras, and the page signed in."""
    for person in range(3):
        for place, camera in enumerate(("door", "yard")):
            gallery.add(crop(person, place), camera, 1.7e9 + 600 * person + 60 * place)
    with served(gallery.store.folder, engine, detector=detector) as client:
        page.goto(f"{client.base_url}#token={TOKEN}")
        yield client
        page.goto("about:blank")


def press(page, name, role="button"):
    page.get_by_role(role, name=name, exact=True).first.click()


def test_the_link_signs_in_and_now_is_live(client, page):
    expect(page.locator("main")).to_contain_text("Nobody in view")
    assert TOKEN not in page.url and page.context.cookies() == []
    send(client, 4, HOSTILE)
    expect(page.locator(".watch.busy")).to_contain_text(HOSTILE)
    expect(page.locator(".watch.busy img").first).to_have_js_property("naturalHeight", 128)
    press(page, "System", "link")
    press(page, "Sign out")
    page.get_by_label("Token").fill("wrong")
    press(page, "Sign in")
    expect(page.get_by_role("alert")).to_contain_text("not accepted")
    page.get_by_label("Token").fill(TOKEN)
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("System")


def test_another_origins_page_gets_nothing_from_a_signed_in_browser(client, gallery, page):
    expect(page.locator("h1")).to_have_text("Now")
    attempt = """async (url) => {
        const got = (promise) => promise.then(() => true, () => false), image = new Image();
        image.src = `${url}api/sightings/1/crop`;
        await got(fetch(`${url}api/undo`, { method: "POST", mode: "no-cors", credentials: "include" }));
        return [await got(image.decode()), await got(fetch(`${url}api/people`, { credentials: "include" }))];
    }"""
    gallery.name("P1", "Ada")
    with Hook() as other:  # whose answer to GET is a page of error
        page.goto(other.url)
        assert page.url.startswith(other.url) and page.evaluate(attempt, str(client.base_url)) == [False, False]
    assert gallery.people()[0]["name"] == "Ada"


def test_naming_merging_undoing_splitting_and_erasing(client, gallery, page):
    def names():
        return [(each["name"], each["visits"]) for each in gallery.people()]

    press(page, "People", "link")
    for left in (2, 1):  # the second time, the name is taken
        press(page, "Add a name")
        page.keyboard.type(HOSTILE)
        page.keyboard.press("Enter")
        if left == 1:
            press(page, "Merge")
        expect(page.get_by_role("button", name="Add a name")).to_have_count(left)
    assert names() == [(HOSTILE, 4), (None, 2)]
    press(page, "Undo")
    expect(page.locator(".tile")).to_have_count(3)
    page.get_by_role("link", name=HOSTILE).click()
    press(page, "Split…", "link")
    page.get_by_role("checkbox").first.check()
    press(page, "Move to a new person")
    expect(page.locator(".tile")).to_have_count(1)
    press(page, "Merge…")
    page.get_by_role("searchbox").fill("P4")
    press(page, "Person P4")
    press(page, "Merge")
    expect(page.locator(".tile")).to_have_count(2)
    with page.expect_download() as download:
        press(page, "Export evidence")
    assert download.value.suggested_filename == "evidence-P1.zip"
    press(page, "Erase…")
    press(page, "Erase for good")
    expect(page.get_by_role("status")).to_have_text("2 sightings erased.")
    assert names() == [(None, 2), (None, 2)] and page.title() == "qareid"


def test_suggestions_are_answered_side_by_side(client, gallery, page, monkeypatch):
    """The model's own suggestions have their tests. These are fixed."""
    facts = {"clothes": "changed", "false_match": 0.05, "sightings": [1, 2], "other_sightings": [3, 4]}
    pairs = [{"person": "P1", "person_id": "P1", "other": other, "other_id": other, **facts} for other in ("P2", "P3")]
    monkeypatch.setattr(Branch, "suggest", lambda self, *_: pairs[self.store.size_of("corrections") :])
    press(page, "Review", "link")
    expect(page.locator(".suggestion").first).to_contain_text("About 1 stranger in 20")
    press(page, "Different people")
    expect(page.locator(".suggestion:focus")).to_contain_text("P3")
    press(page, "Same person")
    expect(page.locator("main")).to_contain_text("Nothing to decide")
    assert [each["visits"] for each in gallery.people()] == [4, 2]


def test_search_by_a_photo_and_then_by_a_sighting(client, page, tmp_path):
    press(page, "Search", "link")
    page.locator("[type=file]").set_input_files(save(tmp_path / "two.png", frame((0, 40), (1, 300))))
    expect(page.get_by_role("link", name="in the photo")).to_have_count(2)
    page.locator("[type=file]").set_input_files(save(tmp_path / "one.png", crop(1, 5)))
    expect(page.get_by_role("link", name="in the photo")).to_have_count(0)
    expect(page.locator(".verdict")).to_contain_text("ikely Person P2")
    expect(page.locator(".route .camera")).to_have_text(["door", "yard"])
    press(page, "Why?")
    expect(page.locator(".why img")).to_have_count(6)
    press(page, "Open this sighting", "link")
    press(page, "Find this person", "link")
    with page.expect_response(lambda response: "api/search" in response.url):
        page.get_by_text("Changed clothes").click()
    page.reload()
    expect(page.get_by_label("Changed clothes")).to_be_checked()
    expect(page.locator(".verdict")).to_be_visible()


def test_a_visit_leads_to_its_moment_on_a_phone(client, gallery, page, tmp_path, detector):
    gallery.run(save_clip(tmp_path / "porch/clip.mp4", walk(5)), detector=detector)
    page.set_viewport_size({"width": 360, "height": 700})
    for section in ("People", "Search", "Review", "System", "Now", "Visits"):
        press(page, section, "link")
        expect(page.locator("h1")).to_have_text(section)
        assert page.locator("html").evaluate("(root) => root.scrollWidth") == 360
    page.locator(".tile a").first.click()
    expect(page.get_by_role("dialog")).to_contain_text("into the clip")
    expect(page.get_by_alt_text("The whole picture")).to_have_js_property("naturalWidth", 480)
