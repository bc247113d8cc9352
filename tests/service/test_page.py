"""The operator's page in Chromium. If VEINKIT_SCREENSHOTS names a directory, each view is saved there."""

import os
import shutil
from pathlib import Path

import cv2
import pytest
from playwright.sync_api import expect, sync_playwright

HTML_NAME = "<img src=x onerror=alert(1)>"
UNICODE_NAME = "李/O'Neil"
ALLOWED_URL_PREFIXES = ("http://127.0.0.1", "data:", "blob:")
VIEWPORT_WIDTHS_PIXELS = (360, 1000)
EXPECT_TIMEOUT_MILLISECONDS = 60_000
CREATE_DATA_TRANSFER_SCRIPT = """bytes => {
    const transfer = new DataTransfer();
    transfer.items.add(new File([new Uint8Array(bytes)], "dropped.png"));
    return transfer;
}"""


def encode_png(frame):
    return cv2.imencode(".png", frame)[1].tobytes()


def record_violations(page):
    """Return a list that collects script errors, CSP violations, external requests and unexpected dialogs."""
    violations = []

    def handle_console_message(message):
        if "Content Security" in message.text:
            violations.append(message.text)

    def handle_request(request):
        if not request.url.startswith(ALLOWED_URL_PREFIXES):
            violations.append(request.url)

    def handle_dialog(dialog):
        if dialog.type != "confirm":
            violations.append(dialog)
        dialog.accept()

    page.on("pageerror", lambda error: violations.append(error))
    page.on("console", handle_console_message)
    page.on("request", handle_request)
    page.on("dialog", handle_dialog)
    return violations


@pytest.fixture
def page(tmp_path, frames):
    """A browser page whose fake camera shows the impostor frame. Any violation fails the test."""
    chromium_path = shutil.which("chromium")
    if not chromium_path:
        if os.environ.get("CI"):
            pytest.fail("Chromium is not installed")
        pytest.skip("Chromium is not installed")
    even_height = len(frames[2]) // 2 * 2
    camera_frame = cv2.cvtColor(frames[2][:even_height], cv2.COLOR_GRAY2BGR)
    video_path = tmp_path / "camera.mjpeg"
    video_path.write_bytes(cv2.imencode(".jpg", camera_frame)[1])
    camera_flags = [
        "--use-fake-ui-for-media-stream",
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-video-capture={video_path}",
    ]
    expect.set_options(timeout=EXPECT_TIMEOUT_MILLISECONDS)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium_path, args=camera_flags).new_page()
        violations = record_violations(page)
        yield page
        assert violations == []


def assert_no_horizontal_overflow(page, screenshot_name):
    screenshot_directory = os.environ.get("VEINKIT_SCREENSHOTS")
    for width in VIEWPORT_WIDTHS_PIXELS:
        page.set_viewport_size({"width": width, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        if screenshot_directory:
            page.screenshot(
                path=Path(screenshot_directory) / f"{screenshot_name}-{width}.png", full_page=True
            )


def press_button(view, name):
    view.get_by_role("button", name=name, exact=True).press("Enter")


def upload_files(view, *contents):
    files = [
        {"name": f"{index}.png", "mimeType": "image/png", "buffer": content}
        for index, content in enumerate(contents)
    ]
    view.locator("input[type=file]").set_input_files(files)


def open_view(page, link_name):
    link = page.get_by_role("link", name=link_name)
    link.press("Enter")
    expect(link).to_have_attribute("aria-current", "page")


def test_operator_enrolls_recognizes_and_deletes_subjects(start_server, page, frames):
    reference_png, genuine_png, impostor_png = map(encode_png, frames)
    _, server_info = start_server("serve", "--port", 0)
    page.goto(server_info["url"])
    view = page.locator("section:visible")
    status = view.get_by_role("status")

    view.get_by_label("Admin's key").fill("wrong")
    press_button(view, "Sign in")
    expect(status).to_contain_text("Not signed in")
    assert_no_horizontal_overflow(page, "sign-in")
    view.get_by_label("Admin's key").fill(server_info["key"])
    page.keyboard.press("Enter")

    view.get_by_label("Name").fill(HTML_NAME)
    upload_files(view, reference_png, b"not an image")
    expect(view.get_by_text("Quality")).to_be_visible()
    press_button(view, "Enroll")
    expect(status).to_contain_text("Remove the captures")
    assert_no_horizontal_overflow(page, "enrollment")
    press_button(view, "Remove 1.png")
    press_button(view, "Enroll")
    expect(status).to_have_text(f"Enrolled {HTML_NAME}: right-index (1)")

    view.get_by_label("Name").fill(UNICODE_NAME)
    press_button(view, "Start the camera")
    view.get_by_role("button", name="Take a capture").click()
    expect(view.get_by_text("Quality")).to_be_visible()
    assert_no_horizontal_overflow(page, "camera")
    press_button(view, "Enroll")
    expect(status).to_contain_text(f"Enrolled {UNICODE_NAME}")

    open_view(page, "Check")
    view.get_by_label("Name").fill(HTML_NAME)
    upload_files(view, genuine_png)
    press_button(view, "Verify")
    expect(status).to_contain_text(f"Match: {HTML_NAME}")
    data_transfer = page.evaluate_handle(CREATE_DATA_TRANSFER_SCRIPT, list(impostor_png))
    view.locator(".drop-zone").dispatch_event("drop", {"dataTransfer": data_transfer})
    press_button(view, "Verify")
    expect(status).to_contain_text("No match")
    press_button(view, "Identify")
    expect(status).to_contain_text(f"This is {UNICODE_NAME}")
    assert_no_horizontal_overflow(page, "recognition")

    open_view(page, "People")
    expect(view.locator("bdi")).to_have_text([HTML_NAME, UNICODE_NAME])
    assert_no_horizontal_overflow(page, "subjects")
    view.get_by_label("Search").fill("o'neil")
    press_button(view, "Search")
    expect(view.locator("bdi")).to_have_text([UNICODE_NAME])
    press_button(view, f"Delete {UNICODE_NAME}")
    expect(status).to_have_text(f"Deleted {UNICODE_NAME}")

    open_view(page, "Log")
    expect(view.locator("li").first).to_contain_text("deleted person 2")
    expect(view.get_by_text(HTML_NAME)).to_have_count(3)
    assert_no_horizontal_overflow(page, "events")
    with page.expect_download() as download:
        press_button(view, "Save as CSV")
    assert HTML_NAME in Path(download.value.path()).read_text()

    page.get_by_role("button", name="Sign out").click()
    expect(view.get_by_role("heading")).to_have_text("Sign in")


def test_demo_page_identifies_its_samples_and_leaves_no_key(start_server, page, user_home):
    process, demo_info = start_server("demo", "--serve")
    page.goto(demo_info["url"])
    page.get_by_role("link", name="Check").click()
    view = page.locator("#view-recognition")
    for caption, expected_status in (("not enrolled", "Nobody"), ("bo", "This is bo")):
        view.get_by_role("button", name=caption, exact=True).click()
        view.get_by_role("button", name="Identify").click()
        expect(view.get_by_role("status")).to_contain_text(expected_status)
    assert_no_horizontal_overflow(page, "demo")
    process.terminate()
    process.wait(30)
    assert "key" not in page.url
    assert not (user_home / "config/veinkit").exists()
