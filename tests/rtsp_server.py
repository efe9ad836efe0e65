"""A real RTSP server on loopback: mediamtx, fed by FFmpeg."""

import base64
import hashlib
import json
import shutil
import socket
import subprocess
import time
from contextlib import suppress
from urllib.parse import quote

import pytest

from footage import ffmpeg_command

OTHER_LISTENERS = ("api", "metrics", "pprof", "playback", "rtmp", "hls", "webrtc", "srt")


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it did not happen"
        time.sleep(0.02)
    return result


class RtspServer:
    """Anyone on loopback may publish. Reading takes the password."""

    USER, PASSWORD = "viewer", "s3cr@t/#?x"  # mediamtx takes no colon

    def __init__(self, folder):
        if not shutil.which("mediamtx"):
            pytest.skip("needs mediamtx")
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.folder, self.process, self.publishers = folder, None, {}
        hashed = base64.b64encode(hashlib.sha256(self.PASSWORD.encode()).digest()).decode()
        settings = dict.fromkeys(OTHER_LISTENERS, False) | {
            "rtspAddress": f"127.0.0.1:{self.port}",
            "rtspTransports": ["tcp"],
            "authInternalUsers": [
                {"user": "any", "permissions": [{"action": "publish"}]},
                {"user": self.USER, "pass": f"sha256:{hashed}", "permissions": [{"action": "read"}]},
            ],
            "paths": {"all_others": {}},
        }
        (folder / "mediamtx.yml").write_text(json.dumps(settings))

    def url(self, name, password=PASSWORD):
        return f"rtsp://{self.USER}:{quote(password, safe='')}@127.0.0.1:{self.port}/{name}"

    def logged(self, text):
        log = (self.folder / "log").read_text()
        assert self.process.poll() is None, log
        return log.count(text)

    def start(self):
        with (self.folder / "log").open("w") as log:
            self.process = subprocess.Popen(["mediamtx", "mediamtx.yml"], cwd=self.folder, stdout=log, stderr=log)
        wait_until(lambda: self.logged("listener opened"))

    def publish(self, name, clip, *options):
        """Plays the clip in real time, over and over, with a keyframe each second. Returns its address."""
        video = ["-an", "-c:v", "libx264", "-preset", "ultrafast", "-tune", "zerolatency", "-pix_fmt", "yuv420p"]
        keyframes = ["-force_key_frames", "expr:gte(t,n_forced)"]
        return self.play(name, clip, *video, *keyframes, *options)

    def relay(self, name, clip):
        """As it was encoded."""
        return self.play(name, clip, "-c", "copy")

    def play(self, name, clip, *options):
        self.unpublish(name)
        before = self.logged(news := f"is publishing to path '{name}'")
        target = ["-f", "rtsp", "-rtsp_transport", "tcp", f"rtsp://127.0.0.1:{self.port}/{name}"]
        command = ffmpeg_command("-re", "-stream_loop", -1, "-i", clip, *options, *target)
        self.publishers[name] = subprocess.Popen(command)
        wait_until(lambda: self.logged(news) > before)
        return self.url(name)

    def unpublish(self, name):
        with suppress(KeyError), self.publishers.pop(name) as publisher:
            publisher.kill()

    def stop(self):
        for name in list(self.publishers):
            self.unpublish(name)
        if self.process:
            self.process.kill()
            self.process.wait()


@pytest.fixture
def rtsp(tmp_path_factory):
    server = RtspServer(tmp_path_factory.mktemp("rtsp"))
    try:
        server.start()
        yield server
    finally:
        server.stop()
