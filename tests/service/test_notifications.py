import json
import re
import time
from base64 import b64encode
from urllib.parse import quote

import pytest
from jinja2.sandbox import ImmutableSandboxedEnvironment

from qareid.runtime import QaReidError
from qareid.runtime.gallery.grouping import decide
from qareid.runtime.service import courier, mqtt
from qareid.runtime.service.courier import Audience
from qareid.runtime.service.mqtt import Broker
from qareid.runtime.service.webhook import Webhook
from qareid.runtime.store import journal
from qareid.runtime.store.people import assign

from helpers import crop, save
from rtsp_server import wait_until
from services import Mosquitto, ok, send, served


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    for module, name in ((courier, "FIRST_WAIT"), (courier, "LONGEST_WAIT"), (courier, "ROUND"), (mqtt, "SETTLING")):
        monkeypatch.setattr(module, name, 0.1)


@pytest.fixture
def notifying(gallery, engine):
    return lambda receiver, *audience: served(
        gallery.store.folder, engine, receivers=[receiver], audience=Audience(*audience)
    )


@pytest.fixture
def broker(tmp_path):
    server = Mosquitto(tmp_path)
    server.url = f"mqtt://{server.USER}:{quote(server.PASSWORD, safe='')}@127.0.0.1:{server.port}"
    yield server
    server.stop()


def receiver_state(client):
    return ok(client.get("/api/status"))["receivers"][0]


@pytest.mark.parametrize("status", [503, 302])
def test_events_wait_through_a_restart_but_not_for_someone_erased(notifying, hook, gallery, caplog, status):
    url, hook.status = hook.url.replace("//", "//me:pass%40word@") + "/hook/s3cret?key=s3cret", status
    with notifying(Webhook(url)) as client:
        people = [send(client, person, f"camera {person}")["person_id"] for person in range(3)]
        wait_until(lambda: (state := receiver_state(client))["waiting"] == 3 and str(status) in str(state["problem"]))
        told = client.get("/api/status").text + client.get("/metrics").text
    gallery.forget(people[0])
    hook.status = 200
    for _ in range(2):  # the second time, there is nothing to send
        with notifying(Webhook(url)):
            wait_until(lambda: len(hook.events) >= 4)
    assert hook.heard() == hook.heard("left") == [(people[1], "camera 1"), (people[2], "camera 2")]
    assert {path for path, _ in hook.requests} == {"/hook/s3cret?key=s3cret"}
    assert hook.requests[0][1]["Authorization"] == f"Basic {b64encode(b'me:pass@word').decode()}"
    assert "its events wait" in caplog.text and not re.search("s3cret|pass.{1,3}word", caplog.text + told)


def test_a_receiver_that_hangs_holds_up_nothing_and_its_queue_is_bounded(notifying, hook, monkeypatch):
    monkeypatch.setattr(journal, "MOST_EVENTS", 2)
    hook.status = 503
    hook.awake.clear()
    with notifying(Webhook(hook.url)) as client:
        for person in range(4):
            send(client, person, f"camera {person}")
        wait_until(lambda: hook.requests and receiver_state(client)["dropped"] == 2)
        hook.status = 200
        hook.awake.set()
        wait_until(lambda: len(hook.events) == 2)
        assert [camera for _, camera in hook.heard()] == ["camera 2", "camera 3"]


def test_an_event_that_is_refused_does_not_block_the_rest(notifying, hook):
    hook.status = 422
    with notifying(Webhook(hook.url)) as client:
        send(client, 0)
        wait_until(lambda: hook.requests)
        hook.status = 200
    assert [each["type"] for each in hook.events] == ["left"]


@pytest.mark.parametrize(
    ("audience", "expected"),
    [
        (["named"], ["appeared Ada door", "named Bo yard", "left Ada door", "left Bo yard"]),
        (["strangers"], ["appeared ? yard", "named Bo yard", "left Bo yard"]),
        (["everyone", ["door"]], ["appeared Ada door", "left Ada door"]),
    ],
)
def test_receivers_hear_of_whom_they_asked(notifying, hook, gallery, audience, expected):
    gallery.enroll("Ada", crop(0))
    with notifying(Webhook(hook.url), *audience) as client:
        send(client, 0, "door")
        stranger = send(client, 1, "yard")["person_id"]
        wait_until(lambda: journal.last_event(gallery.store) == 2)
        gallery.name(stranger, "Bo")
    assert ["{type} {person} {camera}".format(**each).replace(stranger, "?") for each in hook.events] == expected


@pytest.mark.parametrize(
    ("kind", "url"),
    [
        (Webhook, "ftp://me:s3cret@127.0.0.1/"),
        (Webhook, "http://me:s3cret/x@127.0.0.1/"),
        (Webhook, "http://me:s3cret"),
        (Broker, "me:s3cret@127.0.0.1"),
        (Broker, "mqtt://127.0.0.1:99999/s3cret"),
        (Broker, "mqtt://127.0.0.1/s3cret/+"),
    ],
)
def test_a_bad_address_is_refused_and_not_repeated(kind, url):
    with pytest.raises(QaReidError, match=r"--webhook|--mqtt") as refusal:
        kind(url)
    assert "s3cret" not in str(refusal.value)


def test_an_address_may_come_from_the_environment(monkeypatch):
    monkeypatch.setenv("WORD", "a/b@c%20"), monkeypatch.setenv("HOOK", "https://127.0.0.1/x?y=z\n")
    assert Broker("mqtt://me:${WORD}@127.0.0.1").address.password == "a/b@c%20"
    assert Webhook("${HOOK}").address.target == "/x?y=z"


def latest(listener, topic):
    return next((each.payload.decode() for each in listener.messages[::-1] if each.topic == topic), None)


def rendered(config, payload):
    """As Home Assistant does it."""
    template = ImmutableSandboxedEnvironment().from_string(config["value_template"])
    return template.render(value_json=json.loads(payload))


def test_mqtt_events_wait_for_the_broker(notifying, broker):
    with notifying(Broker(broker.url)) as client:
        send(client, 0)
        wait_until(lambda: (state := receiver_state(client))["waiting"] and state["problem"])
    broker.start()
    with broker.listening() as listener, notifying(Broker(broker.url)) as client:
        heard = lambda: [json.loads(each.payload)["type"] for each in listener.messages if "/events/" in each.topic]  # noqa: E731
        wait_until(lambda: len(heard()) == 2)
        assert heard() == ["appeared", "left"]
        broker.stop()
        wait_until(lambda: receiver_state(client)["problem"])
        broker.start()
        wait_until(lambda: broker.retained().get("qareid/status") == "online" or time.sleep(0.1))
    assert broker.retained()["qareid/status"] == "offline"
    with notifying(Broker(broker.url.replace("s3", "xx"))) as client:
        assert "Not authorized" in wait_until(lambda: receiver_state(client)["problem"])


def test_home_assistant_discovers_cameras_and_people_and_the_broker_keeps_nobody(notifying, broker, gallery):
    broker.start()
    camera, person = "Tür/#1 {{ 7 }}", "homeassistant/sensor/qareid/person_P1/config"
    gallery.enroll("Rumpelstiltskin", crop(0))
    with broker.listening() as listener:
        with notifying(Broker(broker.url)) as client:
            send(client, 0, camera)
            event = wait_until(lambda: [each for each in listener.messages if "/events/" in each.topic])[0]
            configs = {each.topic: json.loads(each.payload) for each in listener.messages if "/config" in each.topic}
            assert all(re.fullmatch(r"homeassistant/\w+/[\w-]+/[\w-]+/config", topic, re.A) for topic in configs)
            assert len({each["unique_id"] for each in configs.values()}) == 3
            assert {latest(listener, each["availability_topic"]) for each in configs.values()} == {"online"}
            visits, count = (configs[topic] for topic in sorted(configs.keys() - {person}))
            fired = json.loads(rendered(visits, event.payload))
            assert event.topic == visits["state_topic"] and fired["event_type"] in visits["event_types"]
            assert (fired["person"], fired["camera"]) == ("Rumpelstiltskin", camera)
            for config, state in ((count, "1"), (configs[person], camera)):
                wait_until(lambda: rendered(config, latest(listener, config["state_topic"])) == state)  # noqa: B023
            assert not re.search("Rumpelstiltskin|P1", str(kept := broker.retained())) and len(kept) == 4
            listener.messages.clear()
            listener.publish("homeassistant/status", "online")
            wait_until(lambda: latest(listener, person))
        gallery.forget("Rumpelstiltskin")
        with notifying(Broker(broker.url)):
            wait_until(lambda: latest(listener, person) == "")


def test_a_merge_does_not_announce_old_visits(gallery, tmp_path, monkeypatch):
    def decide_and_merge(store, engine, tracklets):
        return decide(store, engine, tracklets) | assign(store, {}, {2: 1})

    for person in range(2):
        gallery.add(crop(person), "door", 1e9 + 60 * person)
    monkeypatch.setattr("qareid.runtime.gallery.run.decide", decide_and_merge)
    gallery.run(save(tmp_path / "yard/a.jpg", crop(2)), on_event=(heard := []).append)
    assert [each["type"] for each in heard] == ["merged", "appeared", "left"] and heard[1]["camera"] == "yard"
