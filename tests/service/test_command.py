"""The commands, as processes."""

import os
import pty
import re
import socket
import subprocess
from contextlib import contextmanager
from urllib.parse import quote

import pytest

from qareid.cli.main import main
from qareid.runtime.service.server import listen

from galleries import stored_bytes
from helpers import QAREID, crop, qareid, refusal, save, save_clip, walk
from rtsp_server import wait_until
from services import client_of, ok


@contextmanager
def running(*arguments, output=subprocess.PIPE):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("QAREID_TOKEN")}
    command = ["timeout", "120", *QAREID, *map(str, arguments), "--port", "0"]
    with subprocess.Popen(command, stdout=output, stderr=output, text=True, env=environment) as process:
        try:
            yield process
        finally:
            process.terminate()


def test_it_watches_cameras_and_folders_beside_commands_and_ends_on_sigterm(rtsp, hook, tmp_path, detector):
    door = rtsp.publish("door", save_clip(tmp_path / "door.mp4", [*walk(0, 28), *reversed(walk(0, 28))]))
    (folder := tmp_path / "in").mkdir()
    options = ["--gallery", gallery := tmp_path / "g", "--detector", detector, "--webhook", hook.url]
    with running("serve", f"door={door}", f"yard={rtsp.url('yard')}", folder, *options) as service:
        log = ""
        while not (url := re.search(r"Serving on (http://127\.0\.0\.1:\d+)", log)):
            log += (line := service.stderr.readline())
            assert line, log
        token = (gallery / "token").read_text().strip()
        with client_of(url[1], token) as client:
            wait_until(hook.heard, 60)
            qareid("people", "name", "P1", "Ada", "--gallery", gallery)
            save(folder / "shed/20250602_080000.jpg", crop(1))
            wait_until(lambda: len(hook.heard()) == 2 and hook.heard("named") == [("Ada", "door")], 60)
            states = {each["camera"]: each["state"] for each in ok(client.get("/api/status"))["cameras"]}
            assert states == {"door": "live", "yard": "away", "shed": "recorded"}
            metrics = client.get("/metrics").text
            with client.stream("GET", "/api/events"):  # which must not hold up the end
                service.terminate()
                out, rest = service.communicate()
    assert service.returncode == 0 and "Traceback" not in rest
    assert sorted(camera for _, camera in hook.heard("left")) == ["door", "shed"]
    assert 'qareid_camera_state{camera="door",state="live"} 1' in metrics and 'stage="detect"' in metrics
    assert 'qareid_camera_dropped_frames_total{camera="door"}' in metrics
    said = log + rest + out + metrics
    assert token not in said and "Ada" not in said
    assert quote(rtsp.PASSWORD, safe="").encode() not in said.encode() + stored_bytes(gallery)


def test_the_demo_gives_a_terminal_a_link_and_has_visitors(tmp_path):
    ours, theirs = pty.openpty()
    with os.fdopen(ours) as terminal, running("demo", "--serve", "--out", tmp_path, output=theirs) as demo:
        os.close(theirs)
        link = next(filter(None, (re.search(r"Sign in: (\S+)#token=(\S+)", line) for line in terminal)))
        with client_of(link[1], link[2]) as client:
            wait_until(lambda: any(each["present"] for each in ok(client.get("/api/status"))["cameras"]))
        demo.terminate()
        assert demo.wait() == 0


def test_mistakes_make_no_gallery_and_repeat_no_secret(tmp_path, capsys):
    serve = ["serve", "--gallery", tmp_path / "g"]
    with listen("127.0.0.1", 0) as taken:
        assert "cannot listen" in refusal(*serve, "--port", taken.getsockname()[1])
    assert "no such folder" in refusal(*serve, tmp_path / "nowhere")
    assert "s3cret" not in refusal(*serve, "--mqtt", "tcp://me:s3cret@127.0.0.1")
    with pytest.raises(SystemExit):
        main([*map(str, serve), "--web-hook=https://127.0.0.1/s3cret"])
    assert "s3cret" not in capsys.readouterr().err and not (tmp_path / "g").exists()


def test_answers_are_sent_without_waiting_for_acknowledgements():
    with listen("127.0.0.1", 0) as listener, socket.create_connection(listener.getsockname()):
        connection, _ = listener.accept()
    with connection:
        assert connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
