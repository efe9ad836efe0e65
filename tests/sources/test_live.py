import logging
import signal
import socket
import time
from base64 import b64encode
from itertools import islice, pairwise

import pytest

from qareid.runtime.sources import live
from qareid.runtime.sources import rtsp as connections
from qareid.runtime.sources.address import parse_source
from qareid.runtime.sources.live import LiveCamera

from rtsp_server import wait_until


@pytest.fixture(autouse=True)
def impatient(monkeypatch, caplog):
    monkeypatch.setattr(live, "LONGEST_WAIT", 0.2)
    caplog.set_level(logging.DEBUG)


def camera_at(url):
    return LiveCamera(parse_source(f"door={url}"))


def wait_for_frame(camera, shape):
    frames = camera.frames(0.1)
    wait_until(lambda: (frame := next(frames)) and frame.picture.rgb().shape[:2] == shape)


def test_frames_come_in_time_and_the_oldest_are_dropped(rtsp, clip, caplog):
    rtsp.publish("door", clip)
    with camera_at(f"rtsp://{rtsp.USER}:{rtsp.PASSWORD}@127.0.0.1:{rtsp.port}/door") as camera:
        wait_for_frame(camera, (120, 160))
        began = time.time()
        wait_until(lambda: camera.status.dropped >= 3)
        frames = list(islice(filter(None, camera.frames()), 5))
        assert camera.status.state == "live" and "dropped" in caplog.text
    assert all(later.clock - frame.clock >= 0.19 for frame, later in pairwise(frames))
    assert began < frames[0].time.seconds < frames[-1].time.seconds <= time.time()
    assert (frames[0].camera, frames[0].source) == ("door", f"rtsp://127.0.0.1:{rtsp.port}/door")
    assert (list(camera.frames()), camera.status.state) == ([], "stopped")
    wait_until(lambda: not camera.thread.is_alive())


def test_a_camera_is_tried_again_whatever_happens(rtsp, clip, caplog, capfd, monkeypatch):
    monkeypatch.setattr(connections, "STALL", 2)
    rtsp.stop()
    with camera_at(rtsp.url("door")) as camera:
        wait_until(lambda: "connection refused" in camera.status.reason)
        rtsp.start()
        wait_until(lambda: "no stream" in camera.status.reason)
        rtsp.publish("door", clip)
        wait_for_frame(camera, (120, 160))
        rtsp.process.send_signal(signal.SIGSTOP)
        wait_until(lambda: "sent nothing" in camera.status.reason)
        rtsp.process.send_signal(signal.SIGCONT)
        wait_until(lambda: camera.status.connections >= 2)
        rtsp.publish("door", clip, "-s", "80x60")
        wait_for_frame(camera, (60, 80))
    assert "live: 80 x 60" in caplog.text and "s3cr" not in caplog.text + "".join(capfd.readouterr())


def test_a_wrong_password_says_so(rtsp, caplog):
    with camera_at(rtsp.url("door", "hunter2")) as camera:
        wait_until(lambda: camera.status.state == "refused")
    assert "password is wrong" in caplog.text and "hunter2" not in caplog.text
    with pytest.raises(connections.CameraError) as refusal:
        next(connections.read_camera(rtsp.url("door", "hunter2")))
    assert refusal.value.__context__ is None and "hunter2" not in repr(refusal.value)


def test_the_camera_gets_the_password_as_it_was_typed_and_its_silence_holds_up_nobody():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(30)
        camera = camera_at(f"rtsp://admin:a:b@c/#+ é@127.0.0.1:{server.getsockname()[1]}/live")
        with camera:
            connection = server.accept()[0]
            connection.settimeout(30)
            connection.recv(4096)
            connection.sendall(b'RTSP/1.0 401 No\r\nCSeq: 1\r\nWWW-Authenticate: Basic realm="a"\r\n\r\n')
            request = connection.recv(4096)
        with connection:
            assert camera.thread.is_alive() and list(camera.frames()) == []
    assert b64encode("admin:a:b@c/#+ é".encode()) in request
    wait_until(lambda: not camera.thread.is_alive())


def delays(decoding_takes, stamp_of=lambda sent: sent):
    """Two minutes at ten frames a second, with a keyframe each second: each decoded frame's delay and clock error."""
    pace, now, found = connections.Pace(), 1000.0, []
    for number in range(1200):
        now = max(now, sent := 1000 + number / 10)
        if pace.should_decode(stamp := stamp_of(sent), number % 10 == 0, now):
            found.append((now - sent, abs(pace.zero + stamp - sent)))
            now += decoding_takes
    return found


def test_a_slow_machine_skips_frames_and_keeps_its_delay_bounded():
    found = delays(0.3)
    assert 200 < len(found) < 420 and max(delay for delay, _ in found) < 2


@pytest.mark.parametrize("jump", [-500, 500])
def test_a_jump_in_a_cameras_timestamps_is_got_over(jump):
    found = delays(0.01, lambda sent: 0.999 * sent + jump * (sent > 1050))
    assert len(found) > 1170 and max(error for _, error in found) < 0.1
