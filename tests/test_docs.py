"""The manual's commands are run, page by page, on stand-ins for the files and cameras that they name."""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from qareid.cli.main import command_line
from qareid.runtime.inference.bundle import DEFAULT_BUNDLE
from qareid.runtime.synthetic import render_camera_folder

from helpers import QAREID, call, crop, frame, qareid, save, save_clip, walk
from services import free_port

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
# These take minutes, a data set, a GPU or a cluster. Here they are only parsed; their own tests run them small.
LONG = re.compile(r"^(train|ablate|adapt|build|evaluate)|--ray|jetson-bundle")


def commands_of(page):
    blocks = "".join(re.findall(r"```sh\n(.*?)```", page.read_text(), re.S)).replace("\\\n", " ")
    return re.findall(r"(?:^ *|&& )qareid (.*)", blocks, re.M)


def with_stand_ins(text, camera):
    text = re.sub(r"""rtsp://[^\s'"]+""", camera, text)
    text = re.sub(r"hub\.local(:\d+)?", f"127.0.0.1:{free_port()}", text)
    return text.replace("/srv/recorder", "recorder").replace("/mnt/card", "card")


@pytest.fixture
def folder(tmp_path, monkeypatch, detector):
    monkeypatch.chdir(tmp_path)
    render_camera_folder(tmp_path / "recorder", people=3)
    for name in ("visitor.jpg", "photo.jpg", "ada1.jpg", "ada2.jpg", "card/a.jpg"):
        save(tmp_path / name, crop(4, len(name)))
    for name in ("clip.mp4", "door.mp4"):
        save_clip(tmp_path / name, walk(0, 8))
    save(tmp_path / "MOT17/train/MOT17-09-FRCNN/img1/000001.jpg", frame((0, 100)))
    (tmp_path / "yolo11s.onnx").symlink_to(detector)
    shutil.copytree(DEFAULT_BUNDLE, tmp_path / "site-bundle")
    qareid("run", "recorder", "--gallery", "site")
    return tmp_path


def run_until_started(arguments):
    port = ["--port", "0"] if "serve" in " ".join(arguments) else []
    command = ["timeout", "120", *QAREID, *arguments, *port]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        has_started = any(re.search(r"Serving on|\blive\b", line) for line in process.stderr)
        process.terminate()
        errors = process.communicate()[1]
    assert has_started and process.returncode == 0, (arguments, errors)


@pytest.mark.parametrize("page", [page for page in PAGES if commands_of(page)], ids=lambda page: page.name)
def test_commands_are_understood(page):
    for command in commands_of(page):
        assert command_line().parse_args(shlex.split(command, comments=True)).action


@pytest.mark.parametrize(
    "page", [page for page in PAGES if not all(map(LONG.search, commands_of(page)))], ids=lambda page: page.name
)
def test_commands_run(page, folder, rtsp):
    camera, text = rtsp.publish(page.stem, folder / "door.mp4"), page.read_text()
    for site in re.findall(r"```toml\n(.*?)```", text, re.S):
        (folder / "site.toml").write_text(with_stand_ins(site, camera))
    if "qareid calibrate labelled" in text:
        for person, shot in ((person, shot) for person in range(18) for shot in range(6)):
            save(folder / f"labelled/cam-{shot % 2}/{person}/{shot}.png", crop(person, shot))
    if re.search(r"qareid (forget|evidence) Ada", text):
        qareid("people", "name", "P2", "Ada", "--gallery", "site")
    for command in commands_of(page):
        arguments = shlex.split(with_stand_ins(command, camera), comments=True)
        if LONG.search(command):
            continue
        if re.search(r"rtsp://|serve|--site", " ".join(arguments)):
            run_until_started(arguments)
        else:
            status, _, errors = call(*arguments)
            assert status == 0, (command, errors)
    rtsp.unpublish(page.stem)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if heading:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert heading in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles], path
