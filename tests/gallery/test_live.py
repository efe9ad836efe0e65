"""The command, against a real RTSP server."""

import json
import subprocess
from contextlib import contextmanager
from datetime import datetime
from urllib.parse import quote

import pytest

from qareid.cli.main import main
from qareid.runtime import Gallery

from galleries import assert_sound, stored_bytes
from helpers import QAREID, call, frame, pause, save_clip, walk


@contextmanager
def running(*arguments):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(["timeout", "90", *QAREID, "run", *map(str, arguments), "--events"], **pipes) as process:
        try:
            yield process
        finally:
            process.terminate()


def test_cameras_give_events_let_others_write_and_end_cleanly(rtsp, tmp_path, detector, engine):
    to_and_fro = [*walk(0, 28), *reversed(walk(0, 28))]
    door = rtsp.publish("door", save_clip(tmp_path / "door.mp4", to_and_fro))
    sources = [f"door={door}", f"yard={rtsp.url('yard')}", f"shed={rtsp.url('door', 'wrong' + rtsp.PASSWORD)}"]
    with running(*sources, "--gallery", tmp_path / "g", "--detector", detector) as run:
        heard = [json.loads(run.stdout.readline())]
        with Gallery(tmp_path / "g", engine) as gallery:
            assert gallery.search(frame((0, 40)), detector=detector)[0]["person"] == "P1"
            gallery.name("P1", "Ada")
            heard.append(json.loads(run.stdout.readline()))
            rtsp.publish("yard", save_clip(tmp_path / "yard.mp4", [*walk(1, 28), *pause(10)]))  # away until now
            heard.append(json.loads(run.stdout.readline()))
            run.terminate()
            out, log = run.communicate()
            assert run.returncode == 0 and "Traceback" not in log
            assert_sound(gallery)
            assert {each["source"] for each in gallery.sightings("Ada")} == {f"rtsp://127.0.0.1:{rtsp.port}/door"}
    heard += sorted(map(json.loads, out.splitlines()), key=lambda event: event["camera"])
    assert [(each["type"], each["person"], each["camera"]) for each in heard] == [
        *[("appeared", "P1", "door"), ("named", "Ada", "door"), ("appeared", "P2", "yard")],
        *[("left", "Ada", "door"), ("left", "P2", "yard")],
    ]
    assert abs(datetime.fromisoformat(heard[0]["time"]) - datetime.now()).total_seconds() < 120
    assert any("shed" in line and "password" in line for line in log.splitlines())
    everything = stored_bytes(tmp_path / "g") + (out + log).encode()
    assert not any(secret.encode() in everything for secret in (rtsp.PASSWORD, quote(rtsp.PASSWORD, safe="")))


def test_a_mistyped_command_does_not_repeat_a_password(capsys):
    with pytest.raises(SystemExit):
        main(["people", "--gallery", "g", "--door=rtsp://admin:secret@127.0.0.1/x"])
    assert "secret" not in capsys.readouterr().err
    twice = call("run", "a=rtsp://admin:secret@127.0.0.1/x", "a=rtsp://127.0.0.1/y", "--gallery", "g")[2]
    assert "two cameras are called 'a'" in twice and "secret" not in twice
