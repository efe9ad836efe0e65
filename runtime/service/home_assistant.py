"""The topics, and the discovery messages that make entities of them in Home Assistant."""

import json
import re
from hashlib import sha256
from typing import NamedTuple

from qareid.runtime.store.browsing import Visit

DISCOVERY = "homeassistant"
BIRTH = f"{DISCOVERY}/status"
EVENT_TYPES = ("appeared", "named", "left", "merged")


class Message(NamedTuple):
    payload: str
    retain: bool


def slug(name: str) -> str:
    """Only what a discovery topic's identifiers may hold. A hash keeps names apart that lose characters."""
    plain = re.sub(r"[^a-zA-Z0-9_-]+", "_", name)[:64]
    return plain if plain == name else f"{plain}-{sha256(name.encode(errors='replace')).hexdigest()[:8]}"


class Topics:
    """Names go into values, and never into a template, which Home Assistant would run."""

    def __init__(self, prefix: str) -> None:
        self.prefix, self.node, self.status = prefix, slug(prefix), f"{prefix}/status"

    def events(self, camera: str) -> str:
        return f"{self.prefix}/events/{slug(camera)}"

    def entity(
        self, component: str, key: str, name: str, retain: bool = True, /, **options: object
    ) -> dict[str, Message]:
        config = {
            "name": name,
            "unique_id": f"{self.node}_{key}",
            "availability_topic": self.status,
            "device": {"identifiers": [self.node], "name": self.prefix, "model": "qareid"},
            "origin": {"name": "qareid"},
            "qos": 1,
        }
        return {f"{DISCOVERY}/{component}/{self.node}/{key}/config": Message(json.dumps(config | options), retain)}

    def camera(self, name: str, state: str, people: int) -> dict[str, Message]:
        key, topic = f"camera_{slug(name)}", f"{self.prefix}/cameras/{slug(name)}"
        as_event = "{{ dict(value_json, event_type=value_json.type) | tojson }}"
        events = {"state_topic": self.events(name), "event_types": EVENT_TYPES, "value_template": as_event}
        count = {"state_topic": topic, "value_template": "{{ value_json.people }}", "state_class": "measurement"}
        messages = self.entity("event", f"{key}_visits", f"{name} visits", **events)
        messages |= self.entity("sensor", f"{key}_people", f"{name} people", icon="mdi:account-multiple", **count)
        if state != "recorded":
            is_live = "{{ 'ON' if value_json.state == 'live' else 'OFF' }}"
            link = {"device_class": "connectivity", "entity_category": "diagnostic", "value_template": is_live}
            messages |= self.entity("binary_sensor", f"{key}_live", f"{name} camera", state_topic=topic, **link)
        return messages | {topic: Message(json.dumps({"people": people, "state": state}), retain=True)}

    def person(self, identifier: str, name: str, latest: Visit | None) -> dict[str, Message]:
        topic = f"{self.prefix}/people/{identifier}"
        where = {"state_topic": topic, "value_template": "{{ value_json.camera }}", "json_attributes_topic": topic}
        messages = self.entity(
            "sensor", f"person_{identifier}", f"{name} last seen", False, icon="mdi:account", **where
        )
        state = {"camera": latest and latest["camera"], "time": latest and latest["end"]}
        return messages | {topic: Message(json.dumps(state), retain=False)}
