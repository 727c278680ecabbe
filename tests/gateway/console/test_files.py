"""The Files page, and how the console serves what a model or a stranger wrote."""

import pytest
from PIL import Image

from tests.support.at_rest import stored
from tests.support.console import PHONE, link_for, press, say

SCRIPT = b"<svg xmlns='http://www.w3.org/2000/svg'><script>localStorage.clear()</script></svg>"


@pytest.mark.parametrize(
    ("name", "media_type"),
    [
        *((name, "application/octet-stream") for name in ("a.html", "a.svg", "a.js", "a.pdf", 'a"; b=.xml')),
        ("a.PNG", "image/png"),
    ],
)
def test_no_file_is_served_as_something_that_runs(stack, visitor_at, name, media_type):
    visitor = visitor_at(link_for(stack)).sign_in()
    visitor.post("/files", params={"file": name}, content=SCRIPT).raise_for_status()
    address = f"/files/{stack.json('files', 'list')[0]['id']}/content"

    reply = visitor.get(address)

    assert (reply.content, reply.headers["Content-Type"]) == (SCRIPT, media_type)
    assert reply.headers["X-Content-Type-Options"] == "nosniff"
    assert reply.headers["Content-Disposition"].startswith("attachment; filename*=UTF-8''a")
    assert reply.headers["Content-Disposition"].count(";") == 1
    del visitor.headers["Housekey-Key"]
    assert [visitor.get(address, headers={"Accept": each}).status_code for each in ("text/html", "*/*")] == [404, 401]


def test_a_file_is_added_found_downloaded_and_removed_on_a_phone(stack, new_page, tmp_path):
    name, content, page = "<b>Größe & 100%.html", SCRIPT * 40_000, new_page(**PHONE)
    (tmp_path / name).write_bytes(content)
    with (tmp_path / "huge").open("wb") as opened:
        opened.truncate((1 << 30) + 1)
    page.on("dialog", lambda dialog: dialog.accept())
    page.goto(link_for(stack))
    page.goto(page.url + "files")

    for path, answer in ((tmp_path / "huge", "huge is larger than the limit."), (tmp_path / name, f"Added {name}.")):
        page.get_by_label("Add a file").set_input_files(path)
        press(page, "Add")
        page.get_by_text(answer).wait_for()
    for words, shown in (("1_0", "No name has those words"), ("GRÖSSE 100%", name)):
        page.get_by_label("Search files").fill(words)
        press(page, "Search")
        page.get_by_role("main").get_by_text(shown).wait_for()
    with page.expect_download() as saved:
        page.get_by_label(f"Download {name}").click()
    assert saved.value.path().read_bytes() == content
    assert saved.value.suggested_filename.endswith("Größe & 100%.html")

    page.get_by_role("link", name=name).click()
    press(page, "Remove")
    page.get_by_text("No files yet").wait_for()


def test_an_attached_picture_is_shown_in_the_chat(stack, model, new_page, tmp_path):
    Image.new("RGB", (900, 20)).save(tmp_path / "photo.JPG")
    (tmp_path / 'a "b".svg').write_bytes(SCRIPT)
    model.use_in(stack, "Seen.")
    (page := new_page(**PHONE)).goto(link_for(stack))

    page.get_by_label("Attach files").set_input_files([tmp_path / "photo.JPG", tmp_path / 'a "b".svg'])
    say(page, "Look.")

    page.get_by_text("Seen.").wait_for()
    page.get_by_role("link", name='a "b".svg').wait_for()
    photo = page.get_by_role("img", name="photo.JPG")
    assert photo.evaluate("image => image.decode().then(() => image.naturalWidth)") == 900
    assert page.locator("img[data-picture]").count() == 1
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_an_export_that_the_disk_has_no_room_for_says_so(stack, new_page):
    file, page = stack.gateway.upload(__file__), new_page(**PHONE)
    page.goto(link_for(stack))
    page.goto(page.url + "export")
    resizing = "UPDATE files SET size_bytes = ? WHERE id = ?"
    with stored(stack.home, "agent", None) as database:
        database.execute(resizing, (1 << 50, file.id))
        try:
            press(page, "Download it")
            page.get_by_text("too little room to pack your files").wait_for()
        finally:
            database.execute(resizing, (file.size_bytes, file.id))
