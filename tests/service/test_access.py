import re
import socket

import pytest

from qareid.runtime.service.access import LARGEST_BODY, MOST_FILES, PUBLIC, given_token, kept_token

from helpers import crop, save
from services import TOKEN, client_of, ok, photo


def operations(client):
    paths = ok(client.get("/openapi.json"))["paths"]
    return [(method, re.sub(r"{\w+}", "1", path)) for path in paths if path not in PUBLIC for method in paths[path]]


@pytest.mark.parametrize("header", [None, "Bearer", f"Bearer {TOKEN}x", f"Basic {TOKEN}", "Bearer é".encode()])
def test_every_route_needs_the_token(shared, header):
    routes = operations(shared)
    assert {("get", "/metrics"), ("get", "/api/events"), ("get", "/api/sightings/1/crop")} < set(routes)
    with client_of(shared.base_url) as stranger:
        del stranger.headers["Authorization"]
        headers = {"Cookie": f"token={TOKEN}"} | ({"Authorization": header} if header else {})
        for method, path in [*routes, ("get", "/report.html"), ("get", "/health/%2e%2e/api/people")]:
            assert stranger.request(method, path, params={"token": TOKEN}, headers=headers).status_code == 401, path


def test_what_is_public_says_nothing_of_the_gallery(shared):
    with client_of(shared.base_url, "wrong") as stranger:
        assert ok(stranger.get("/health")) == {"status": "ok"}
        page, schema = stranger.get("/"), ok(stranger.get("/openapi.json"))
    assert "car-park" not in page.text + str(schema) and schema["security"] == [{"token": []}]
    policy = page.headers["content-security-policy"]
    assert "unsafe" not in policy and "frame-ancestors 'none'" in policy and "set-cookie" not in page.headers


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://other.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1", "Sec-Fetch-Site": "same-site"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Host": "rebound.example", "Sec-Fetch-Site": "same-origin"},
    ],
)
def test_another_site_is_refused_even_with_the_token(shared, headers):
    for response in (shared.get("/api/people", headers=headers), shared.delete("/api/people/P1", headers=headers)):
        assert response.status_code == 403 and "access-control-allow-origin" not in response.headers
    own = shared.get("/api/people/P1", headers={"Origin": str(shared.base_url).rstrip("/")})
    assert own.status_code == 200 and own.headers["cache-control"] == "no-store"


@pytest.mark.parametrize(("token", "size", "status"), [(TOKEN, LARGEST_BODY + 1, b"413"), ("wrong", 1000, b"401")])
def test_a_refusal_comes_before_the_body(shared, token, size, status):
    head = f"POST /api/search HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {token}\r\nContent-Length: {size}"
    with socket.create_connection(("127.0.0.1", shared.base_url.port), timeout=30) as connection:
        connection.sendall(f"{head}\r\n\r\n".encode())
        assert connection.recv(100).split()[1] == status


def test_uploads_are_limited_however_they_come(shared):
    chunks = (bytes(LARGEST_BODY // 8) for _ in range(9))
    assert shared.post("/api/people/P1/name", content=chunks).status_code == 413
    assert shared.post("/api/search", files=[("photo", photo(crop(0)))] * (MOST_FILES + 1)).status_code == 400


def test_a_client_names_no_path(shared, site, tmp_path):
    path, source = save(tmp_path / "a.png", crop(0)), ok(shared.get("/api/sightings?person=P1"))["sightings"][0]
    assert shared.post("/api/search", data={"photo": str(path)}).status_code == 422
    assert shared.post("/api/people/P1/split", json={"sightings": [source["source"]]}).status_code == 422
    paths = {"report": str(tmp_path / "out.html"), "detector": str(path)}
    [result] = ok(shared.post("/api/search", files={"photo": photo(crop(0), "../../b.png")}, data=paths))["results"]
    assert result["query"] == "b.png" and [*tmp_path.iterdir()] == [path]
    assert shared.get("/token").status_code == shared.get("/gallery.sqlite").status_code == 404


def test_the_token_is_kept_privately(tmp_path, monkeypatch):
    token = kept_token(tmp_path)
    assert len(token) > 40 and kept_token(tmp_path) == token and (tmp_path / "token").stat().st_mode & 0o777 == 0o600
    (tmp_path / "token").chmod(0o644)
    assert (token := kept_token(tmp_path)) and not (tmp_path / "token").stat().st_mode & 0o077
    monkeypatch.delenv("QAREID_TOKEN", raising=False)
    monkeypatch.setenv("QAREID_TOKEN_FILE", str(tmp_path / "token"))
    assert given_token() == token
