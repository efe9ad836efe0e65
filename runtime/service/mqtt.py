"""Publishing events, and Home Assistant's entities, to an MQTT broker.

No retained message speaks of a person, so the broker keeps nothing that `forget` would have to reach.
"""

import json
import time
from collections.abc import Callable
from contextlib import suppress
from math import inf
from queue import Empty, SimpleQueue
from threading import Event
from urllib.parse import unquote

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from qareid.runtime.errors import QaReidError
from qareid.runtime.results import Event as News
from qareid.runtime.service.addresses import parse_address
from qareid.runtime.service.courier import Audience
from qareid.runtime.service.home_assistant import BIRTH, Message, Topics
from qareid.runtime.service.status import CameraHealth
from qareid.runtime.store.browsing import Choice, visits_page
from qareid.runtime.store.journal import last_event
from qareid.runtime.store.people import all_people
from qareid.runtime.store.store import Store

PATIENCE = 10.0  # seconds
SETTLING = 3.0  # seconds that Home Assistant may take to subscribe to a new entity's state
KEEPALIVE = 30


class Broker:
    def __init__(self, url: str) -> None:
        self.address = parse_address(url, "--mqtt", {"mqtt": 1883, "mqtts": 8883})
        prefix = unquote(self.address.target).strip("/") or "qareid"
        if any(character in prefix for character in "+#?") or not prefix.isprintable():
            raise QaReidError("the path of --mqtt is the prefix of its topics, and cannot hold +, # or ?")
        self.topics, self.reborn = Topics(prefix), Event()
        self.client: Client | None = None
        self.people: dict[str, Message] = {}  # the named ones' messages, as of `state`
        self.sent: dict[str, Message] = {}
        self.state: object = None
        self.repeat_at = inf

    def connect(self) -> None:
        """Each connection has a new client, so that what waits is in the gallery alone."""
        client = self.client = Client(CallbackAPIVersion.VERSION2, reconnect_on_failure=False)
        answers = SimpleQueue[ReasonCode]()
        client.on_connect = lambda _client, _data, _flags, reason, _properties: answers.put(reason)
        client.on_message = self.hear
        client.will_set(self.topics.status, "offline", 1, retain=True)
        if self.address.user:
            client.username_pw_set(self.address.user, self.address.password or None)
        if self.address.scheme == "mqtts":
            client.tls_set()
        client.connect(self.address.host, self.address.port, KEEPALIVE)
        client.loop_start()
        try:
            if (answer := answers.get(timeout=PATIENCE)).is_failure:
                raise ConnectionError(f"the broker says: {answer}")
        except Empty:
            raise TimeoutError("it does not answer as an MQTT broker") from None
        client.subscribe(BIRTH, 1)
        self.sent = {}
        self.publish(self.topics.status, "online", retain=True)

    def hear(self, _client: Client, _data: object, message: MQTTMessage) -> None:
        if message.payload == b"online":
            self.reborn.set()

    def publish(self, topic: str, payload: str, retain: bool = False, patience: float = PATIENCE) -> None:
        assert self.client
        receipt, deadline = self.client.publish(topic, payload, 1, retain), time.monotonic() + patience
        while not receipt.is_published():
            if not self.client.is_connected() or time.monotonic() > deadline:
                raise ConnectionError("the broker has gone")
            receipt.wait_for_publish(0.1)

    def send(self, number: int, event: News) -> None:
        self.publish(self.topics.events(event["camera"]), json.dumps(event))

    def close(self) -> None:
        if self.client:
            with suppress(OSError, RuntimeError, ValueError):
                self.publish(self.topics.status, "offline", retain=True, patience=1)
            self.client.disconnect()
            self.client.loop_stop()
            self.client = None

    def refresh(self, store: Store, audience: Audience, cameras: Callable[[Store], list[CameraHealth]]) -> None:
        """Publishes what has changed. What is not retained is sent again when Home Assistant starts."""
        if not (self.client and self.client.is_connected()):
            self.close()
            self.connect()
        with store.transaction():
            wanted = self.messages(store, audience, cameras(store))
        self.withdraw(store)
        if self.reborn.is_set():
            self.reborn.clear()
            self.sent = {}
        if time.monotonic() > self.repeat_at:
            self.repeat_at = inf
            self.sent = {topic: each for topic, each in self.sent.items() if each.retain or topic.endswith("/config")}
        for topic, message in wanted.items():
            if self.sent.get(topic) != message:
                self.publish(topic, *message)
                self.sent[topic] = message
                if topic.endswith("/config") and not message.retain:
                    self.repeat_at = time.monotonic() + SETTLING

    def messages(self, store: Store, audience: Audience, cameras: list[CameraHealth]) -> dict[str, Message]:
        messages: dict[str, Message] = {}
        for camera in (each for each in cameras if audience.covers(each["camera"])):
            count = sum(audience.includes(visit["person"] != visit["person_id"]) for visit in camera["present"])
            messages |= self.topics.camera(camera["camera"], camera["state"], count)
        if (state := (store.setting("changes"), last_event(store))) != self.state:
            self.state, self.people = state, {}
            for person, name in all_people(store).items() if audience.includes(named=True) else ():
                if name:
                    latest = visits_page(store, Choice(audience.cameras, person=person, limit=1)).items
                    self.people |= self.topics.person(f"P{person}", name, latest[0] if latest else None)
        return messages | self.people

    def withdraw(self, store: Store) -> None:
        """Removes the entities of people who were erased or merged, also while the service was not running."""
        setting = f"entities {self.address.key}"
        current = sorted(topic for topic in self.people if topic.endswith("/config"))
        if (known := store.setting(setting, [])) != current:
            for topic in set(known).difference(current):
                self.publish(topic, "")
                self.sent.pop(topic, None)
            store.set(**{setting: current})
