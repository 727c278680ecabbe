import shutil

import pytest
from playwright.sync_api import expect

from tests.gateway.imports import samples
from tests.gateway.imports.documents import pdf
from tests.support.console import press
from tests.support.stack import eventually


@pytest.mark.thorough
def test_a_trial_an_import_a_second_one_and_the_undoing(bare, phone, tmp_path):
    archive = shutil.make_archive(tmp_path / "claw", "zip", samples.openclaw(tmp_path / "source"))
    (wrong := tmp_path / "photo.png").write_bytes(b"PNG" + bytes(30 << 20))
    phone.on("dialog", lambda dialog: dialog.accept())
    phone.goto("/imports")
    field, report = phone.get_by_label("A file"), phone.locator("#upload .output")

    field.set_input_files(wrong)
    press(phone, "See what it would bring")
    expect(phone.get_by_role("alert")).to_contain_text("nothing that Housekey can import")

    field.set_input_files(archive)
    press(phone, "See what it would bring")
    expect(report).to_contain_text("tides (cron 0 7 * * 1, Asia/Kolkata; paused)")
    assert (bare.json("memory", "list"), samples.GITHUB_KEY in phone.content()) == ([], False)
    assert phone.evaluate("document.documentElement.scrollWidth") <= 360
    phone.get_by_label("Move GITHUB_TOKEN").check()
    press(phone, "Import it")
    expect(report).to_contain_text("GITHUB_TOKEN in .env is in the vault, for github at")
    expect(phone.locator("main > .rows")).to_contain_text("claw.zip")
    assert ([each["connector"] for each in bare.json("connections", "list")], bare.json("model", "list")) == (
        ["github"],
        [],
    )

    press(phone, "See what it would bring")
    expect(report).to_contain_text("this would bring nothing new")
    phone.get_by_label("Someone else wrote it").check()
    expect(report).to_be_empty()

    press(phone, "Undo")
    expect(phone.locator("#toast")).to_contain_text("Removed")
    assert (bare.json("memory", "list"), bare.json("connections", "list"), bare.json("imports", "list")) == ([], [], [])


def test_an_upload_needs_the_consoles_own_origin_and_a_file(member):
    def post(address, **headers):
        return member.post(address, content=b"Tea.", headers=headers)

    assert post("/imports/confirm?file=a.md", Origin="http://127.0.0.1:1").status_code == 403
    assert post("/imports/confirm").json() == {"error": "Choose a file."}
    assert "a.md" not in member.read("/imports")
    assert "Memories: 1" in post("/imports/confirm?file=<b>a.md").json()["html"]
    assert "&lt;b&gt;a.md" in member.read("/imports")


@pytest.mark.thorough
def test_a_document_shows_its_page_and_a_folder_is_kept(bare, phone, tmp_path):
    folder = samples.write(tmp_path / "papers", {"lease.pdf": pdf("Cover.", "No ferrets."), "scan.pdf": pdf(None)})
    phone.on("dialog", lambda dialog: dialog.accept())
    phone.goto("/imports")
    phone.get_by_label("A file").set_input_files(folder / "scan.pdf")
    press(phone, "See what it would bring")
    expect(phone.get_by_role("alert")).to_contain_text("scan.pdf: It has no text, so it is probably a scan")
    phone.get_by_label("A file").set_input_files(folder / "lease.pdf")
    phone.get_by_label("I wrote its documents").check()
    press(phone, "See what it would bring")
    press(phone, "Import it")
    expect(phone.locator("#upload .output")).to_contain_text("From documents came")
    (record,) = (each for each in bare.json("memory", "list") if "ferrets" in each["text"])
    assert record["labels"] == ["private"]
    for address in ("/memory?q=ferrets", f"/memory/{record['id']}"):
        phone.goto(address)
        expect(phone.locator("main")).to_contain_text("lease.pdf, page 2")
    phone.goto("/imports")
    press(phone, "Undo")
    expect(phone.locator("#toast")).to_contain_text("Removed")

    phone.get_by_text("Keep a folder in step").tap()
    phone.get_by_label("Its path").fill("papers")
    press(phone, "Keep it in step")
    expect(phone.locator("#keep").get_by_role("alert")).to_contain_text("whole path")
    phone.get_by_label("Its path").fill(str(folder))
    press(phone, "Keep it in step")
    expect(phone.locator("main > .rows")).to_contain_text("kept in step")
    eventually(lambda: bare.json("imports", "list")[0]["problem"], seconds=60)
    phone.reload()
    expect(phone.locator("main > .rows")).to_contain_text("scan.pdf: It has no text")
    assert phone.evaluate("document.documentElement.scrollWidth") <= 360
    assert [each["labels"] for each in bare.json("memory", "list")] == 2 * [["private", "untrusted"]]
    press(phone, "Stop")
    expect(phone.locator("main > .rows")).to_contain_text("finished")
    bare.ok("imports", "undo", folder, "--yes")
