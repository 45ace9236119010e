"""The API, through a real server on loopback."""

import http.client
import json
import socket
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import polars as pl
import pytest

import nearkin
from nearkin.model.shirts import NEW_ROW, shirts_csv
from nearkin.server.guard import MOST_BYTES
from nearkin.server.hosting import Listener

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("routes")]
TOKEN = "0123456789abcdef"


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("served") / "shirts.nearkin"
    nearkin.fit(pl.read_csv(shirts_csv().encode())).save(path)
    return path


@pytest.fixture(scope="module")
def link(serving, path):
    with serving(path) as link:
        yield link


def call(link, route, body=None, **headers):
    connection = http.client.HTTPConnection(urlsplit(link).netloc, timeout=100)
    data = json.dumps(body) if isinstance(body, dict) else body
    connection.request("GET" if body is None else "POST", route, data, {"Content-Type": "application/json", **headers})
    response = connection.getresponse()
    text = response.read().decode()
    connection.close()
    return response.status, json.loads(text) if "json" in response.headers["content-type"] else text


def test_answers_are_the_models_own(link, path):
    model, rows = nearkin.load(path), [NEW_ROW, NEW_ROW | {"chest_cm": 120}]
    assert call(link, "/predict", {"rows": rows, "level": 0.9}) == (
        200,
        {"rows": model.predict(rows, 0.9).to_dicts(), "notes": []},
    )
    assert call(link, "/explain", {"rows": rows[:1]})[1]["rows"] == [model.explain(NEW_ROW).to_dict()]
    found = call(link, "/similar", {"rows": rows, "k": 2, "where": ["size=L"]})[1]["rows"]
    assert found == nearkin.similar(model, rows, k=2, where="size=L").to_dicts()


def test_many_clients_each_get_their_own_answer(link, path):
    rows = [NEW_ROW | {"chest_cm": 80 + at / 5} for at in range(200)]
    with ThreadPoolExecutor(16) as pool:
        answers = list(pool.map(lambda row: call(link, "/predict", {"rows": [row]})[1]["rows"][0], rows))
    assert answers == nearkin.load(path).predict(rows).to_dicts()


def test_a_file_gets_its_predictions(link):
    status, text = call(link, "/predict/file", b"id;chest_cm;waist_cm;height_cm;weight_kg\n=1+1;98,5;90;177;79\n")
    assert (status, text.splitlines()[1].split(",")[:2]) == (200, ["'=1+1", "M"])


def test_no_request_names_a_path(link, tmp_path):
    (table := tmp_path / "shirts.csv").write_text(shirts_csv())
    assert call(link, "/predict", {"rows": str(table)})[0] == 422
    assert call(link, "/predict/file", str(table).encode())[0] == 422
    assert call(link, "/page.css/../api.py")[0] == 404


def test_it_describes_itself(link):
    assert call(link, "/health") == (200, {"status": "ok"})
    assert {"/predict", "/explain", "/similar", "/predict/file"} < set(call(link, "/openapi.json")[1]["paths"])


@pytest.mark.parametrize(
    ("route", "body", "field", "named"),
    [
        ("/predict", b"{", "body", "JSON"),
        ("/predict", b"\xff", "body", "body"),
        ("/predict", b"[" * 100_000, "body", "body"),
        ("/predict", {"row": NEW_ROW}, "rows", "required"),
        ("/predict", {"rows": []}, "rows", "at least 1"),
        ("/predict", {"rows": [{}]}, "rows.0", "at least 1"),
        ("/predict", {"rows": [NEW_ROW], "level": 90}, "level", "less than 1"),
        ("/predict", {"rows": [NEW_ROW], "level": 0.99999}, "rows", "level"),
        ("/predict", {"rows": [NEW_ROW], "output": "x.csv"}, "output", "not permitted"),
        ("/predict", {"rows": [{"chest_cm": {"a": 1}}]}, "rows.0.chest_cm", "finite number"),
        ("/predict", {"rows": [{"chest_cm": float("nan")}]}, "rows.0.chest_cm", "finite number"),
        ("/predict", {"rows": [{"chest_cm": "\ud800"}]}, "rows.0.chest_cm", "text"),
        ("/predict", {"rows": [{"chest_cm": "wide"}]}, "rows", "'chest_cm'"),
        ("/predict", {"rows": [{"chest_cm": [1, 2]}]}, "rows", "'chest_cm'"),
        ("/predict", {"rows": [{"chest_cm": 10**400}]}, "rows", "'chest_cm'"),
        ("/predict", {"rows": [{"chest_cn": 98}]}, "rows", "Did you mean 'chest_cm'"),
        ("/predict", {"rows": [{"chest_cm": 98}] * 10_001}, "rows", "at most 10000"),
        ("/explain", {"rows": [NEW_ROW] * 21}, "rows", "at most 20"),
        ("/similar", {"rows": [NEW_ROW], "k": 10**9}, "k", "100"),
        ("/similar", {"rows": [NEW_ROW], "where": ["sise=M"]}, "where", "'sise'"),
        ("/predict/file", b"%PDF-1.4", "file", "PDF"),
        ("/predict/file", b"", "file", "the file"),
        ("/predict/file", b"chest_cm,waist_cm,height_cm,weight_kg\n" + b"1,2,3,4\n" * 200_001, "body", "200,000 rows"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_gets_a_4xx_that_names_the_field(route, body, field, named, link):
    status, answer = call(link, route, body)
    assert 400 <= status < 500
    assert answer["field"] == field
    assert named in answer["error"]


def test_a_large_request_is_refused_whether_or_not_it_states_its_size(link):
    assert call(link, "/predict", b"", **{"Content-Length": str(MOST_BYTES + 1)})[0] == 413
    for route in "/predict", "/predict/file":
        assert call(link, route, iter([b" " * MOST_BYTES, b" "]))[0] == 413


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:1"}, 200),
        ({"Host": "[::1]:1", "Origin": "http://[::1]:1"}, 200),
        ({"Host": "elsewhere.example"}, 403),
        ({"Host": "127.0.0.1.elsewhere.example"}, 403),
        ({"Host": "["}, 403),
        ({"Origin": "http://elsewhere.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_only_its_own_host_and_origin_are_answered(headers, status, link):
    assert call(link, "/model", **headers)[0] == call(link, "/predict", {"rows": [NEW_ROW]}, **headers)[0] == status


def test_with_a_token_only_the_empty_page_is_public(serving, path):
    with serving(path, NEARKIN_TOKEN=TOKEN) as link:
        assert link.endswith(f"#token={TOKEN}")
        for route, body in ("/model", None), ("/similar", {"rows": [NEW_ROW]}):
            assert call(link, route, body)[0] == call(link, route, body, Authorization="Bearer \xe9")[0] == 401
            assert call(link, route, body, Authorization=f"Bearer {TOKEN}", Host="office.example")[0] == 200
        status, page = call(link, "/")
        assert (status, "chest" in page) == (200, False)


def test_any_other_address_gets_a_token(monkeypatch):
    monkeypatch.delenv("NEARKIN_TOKEN", raising=False)
    with Listener("0.0.0.0", 0) as everywhere, Listener("localhost", 0) as here:
        assert (len(everywhere._token), here._token) == (32, None)
    monkeypatch.setenv("NEARKIN_TOKEN", "short")
    with pytest.raises(nearkin.InputError, match="16 or more"):
        Listener("0.0.0.0", 0)


def test_a_port_in_use_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(nearkin.InputError, match="another --port"):
        Listener(*taken.getsockname())
