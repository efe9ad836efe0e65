"""A real service, a webhook's receiver and a real MQTT broker, all on loopback."""

import json
import shutil
import socket
import subprocess
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Thread

import httpx2
import pytest
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from qareid.runtime import Gallery
from qareid.runtime.inference.images import encode_image
from qareid.runtime.service.server import listen, serving, url_of
from qareid.runtime.service.service import Service, Settings

from helpers import crop
from rtsp_server import wait_until

TOKEN = "a token for the tests alone".replace(" ", "-")


def client_of(url, token=TOKEN):
    return httpx2.Client(base_url=url, headers={"Authorization": f"Bearer {token}"}, trust_env=False, timeout=60)


@contextmanager
def served(folder, engine, **settings):
    """Yields a client that has the token."""
    with (
        listen("127.0.0.1", 0) as listener,
        Gallery(folder, engine) as gallery,
        Service(gallery, Settings(**settings)) as service,
        serving(service, listener, TOKEN),
        client_of(url_of(listener)) as client,
    ):
        yield client


def ok(response):
    assert response.status_code == 200, response.text
    return response.json()


def photo(image, name="photo.png"):
    return name, encode_image(image, ".png")


def send(client, person, camera="door", shot=0, **fields):
    """Adds a crop, and returns its sighting."""
    files = {"crop": photo(crop(person, shot))}
    return ok(client.post("/api/sightings", files=files, data={"camera": camera, **fields}))["sightings"][0]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


class Hook(ThreadingHTTPServer):
    """It answers with `status`, and keeps what it accepts."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), HookHandler)
        self.url, self.status = f"http://127.0.0.1:{self.server_port}", 200
        self.events, self.requests, self.awake = [], [], Event()
        self.awake.set()
        Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *error):
        self.awake.set()
        self.shutdown()
        self.server_close()

    def heard(self, type="appeared"):
        return [(each["person"], each["camera"]) for each in self.events if each["type"] == type]


class HookHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        event, status = json.loads(self.rfile.read(int(self.headers["Content-Length"]))), self.server.status
        self.server.requests.append((self.path, self.headers))
        self.server.awake.wait()
        if status == 200:
            self.server.events.append(event)
        with suppress(OSError):
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

    def log_message(self, *_):
        pass


class Mosquitto:
    USER, PASSWORD = "qareid", "s3cr@t/#?x"

    def __init__(self, folder):
        self.program = shutil.which("mosquitto") or shutil.which("/usr/sbin/mosquitto")
        if not self.program:
            pytest.skip("needs mosquitto")
        self.folder, self.port, self.process = folder, free_port(), None
        subprocess.run(["mosquitto_passwd", "-c", "-b", folder / "users", self.USER, self.PASSWORD], check=True)
        # As root it would become a user who cannot read these files. Others stay who they are.
        lines = [f"listener {self.port} 127.0.0.1", f"password_file {folder / 'users'}", "user root"]
        (folder / "mosquitto.conf").write_text("\n".join(lines))

    def start(self):
        with (log := self.folder / "log").open("w") as file:
            self.process = subprocess.Popen([self.program, "-c", self.folder / "mosquitto.conf"], stderr=file)
        wait_until(lambda: " running" in log.read_text())

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    @contextmanager
    def listening(self):
        """Yields a client, whose `messages` are all that the broker sends."""
        client, subscribed = Client(CallbackAPIVersion.VERSION2), Event()
        client.messages = []
        client.on_message = lambda _client, _data, message: client.messages.append(message)
        client.on_subscribe = lambda *_: subscribed.set()
        client.username_pw_set(self.USER, self.PASSWORD)
        client.connect("127.0.0.1", self.port)
        client.subscribe("#", 1)
        client.loop_start()
        try:
            assert subscribed.wait(30)
            yield client
        finally:
            client.disconnect()
            client.loop_stop()

    def retained(self):
        with self.listening() as client:
            client.publish("end", "", 1)
            wait_until(lambda: any(each.topic == "end" for each in client.messages))
            return {each.topic: each.payload.decode() for each in client.messages if each.retain}
