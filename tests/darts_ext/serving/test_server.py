"""The real command, on 127.0.0.1 only."""

import os
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from unittest.mock import patch

import httpx
import litserve
import pandas as pd
import psutil
import pytest

from darts_ext.serving.cli import main
from darts_ext.serving.server import Server

KEY = "key-for-this-test"


@pytest.fixture(scope="module")
def port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@pytest.fixture(scope="module")
def process(saved, port, tmp_path_factory):
    """The server. On SIGTERM it must leave no process and no file behind."""
    folder = tmp_path_factory.mktemp("cwd")
    options = ["--port", str(port), "--max-request-mb", "0.1", "--log-level", "warning"]
    packages = tmp_path_factory.mktemp("packages")
    (packages / "mcp.py").touch()  # LitServe takes this for a sign that `fastmcp` is there too.
    process = psutil.Popen(
        [sys.executable, "-m", "darts_ext.serving", saved, *options, "--timeout", "100"],
        cwd=folder,
        env=os.environ | {"LIT_SERVER_API_KEY": KEY, "PYTHONPATH": str(packages)},
    )
    yield process
    family = [process, *process.children(recursive=True)]
    process.terminate()
    with suppress(psutil.TimeoutExpired):
        process.wait(30)
    deadline = time.monotonic() + 10
    while (left := list(filter(is_alive, family))) and time.monotonic() < deadline:
        time.sleep(0.1)
    for survivor in left:
        survivor.kill()
    assert not left
    assert not list(folder.iterdir())


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.fixture(scope="module")
def client(process, port):
    options = {"headers": {"X-API-Key": KEY}, "timeout": 120, "trust_env": False}
    with httpx.Client(base_url=f"http://127.0.0.1:{port}", **options) as client:
        deadline = time.monotonic() + 180
        while process.poll() is None and time.monotonic() < deadline:
            with suppress(httpx.ConnectError):
                if client.get("/health").is_success:
                    break
            time.sleep(0.2)
        yield client


def test_it_listens_on_loopback_only_and_asks_for_the_key(client, process, inputs, body):
    family = [process, *process.children(recursive=True)]
    sockets = [one for member in family for one in member.net_connections("tcp")]
    assert {one.laddr.ip for one in sockets} == {"127.0.0.1"}
    for path in ("/predict", "/explain"):
        assert client.post(path, json=body(**inputs), headers={"X-API-Key": "x"}).status_code == 401
    assert {client.get(path).status_code for path in ("/docs", "/redoc", "/openapi.json")} == {404}


def test_info_lists_the_columns_to_send(client):
    assert client.get("/info").json()["model"]["columns"] == {
        "series": ["a", "b"],
        "past_covariates": ["flow"],
        "future_covariates": ["heat", "wind"],
        "static_covariates": ["size", "town"],
    }


def test_under_load_each_reply_belongs_to_its_request(
    client, served, inputs, body, assert_forecast
):
    calls = [inputs | {"series": inputs["series"][:length]} for length in range(1, 49)]
    steps = [9999 if index % 7 == 3 else 4 for index in range(48)]
    bodies = [body(**call, n=n) for call, n in zip(calls, steps, strict=True)]
    with ThreadPoolExecutor(24) as pool:
        replies = list(pool.map(lambda one: client.post("/predict", json=one), bodies))
    assert [reply.status_code for reply in replies] == [200 if n == 4 else 422 for n in steps]
    for call, reply in zip(calls, replies, strict=True):
        if reply.is_success:
            assert_forecast(reply.json(), served.predict(4, **call))


@pytest.mark.parametrize(
    ("content", "status", "message"),
    [
        (b"{not json", 422, "JSON"),
        (b"[]", 422, "dictionary"),
        (b"{}", 422, "`body.series`: Field required"),
        (b'{"n": NaN, "horizon": 3}', 422, "`body.horizon`"),
        (b" " * 100_001, 413, "too large"),
    ],
    ids=["broken", "list", "empty", "misnamed", "oversized"],
)
@pytest.mark.parametrize("path", ["/predict", "/explain"])
def test_a_malformed_body_gets_a_clear_4xx(content, status, message, path, client):
    reply = client.post(path, content=content, headers={"Content-Type": "application/json"})
    assert reply.status_code == status
    assert message in reply.json()["detail"]


def explaining_process(client, process, request):
    assert client.post("/explain", json=request).is_success
    [explainer] = [child for child in process.children() if child.nice() > process.nice()]
    return explainer


def test_forecasts_pass_an_explanation_that_is_stuck(client, process, served, inputs, body):
    explainer = explaining_process(client, process, body(**inputs, horizons=1))
    with ThreadPoolExecutor(1) as pool:
        explainer.suspend()
        try:
            question = pool.submit(client.post, "/explain", json=body(**inputs, horizons=2))
            assert all(client.post("/predict", json=body(**inputs)).is_success for _ in range(3))
            assert not question.done()
        finally:
            explainer.resume()
    answer = question.result().json()
    forecasts, parts = (pd.DataFrame(answer[key]) for key in ("forecasts", "attributions"))
    total = forecasts["baseline_forecast"].sum() + parts["attribution"].sum()
    assert forecasts["forecast"].to_numpy() == pytest.approx(served.predict(2).values()[1])
    assert total == pytest.approx(forecasts["forecast"].sum(), rel=1e-2)


def test_a_dead_explainer_is_replaced_and_forecasts_go_on(client, process, inputs, body):
    request = body(**inputs, horizons=1)
    first = explaining_process(client, process, request)
    with ThreadPoolExecutor(1) as pool:
        first.suspend()
        question = pool.submit(client.post, "/explain", json=request)
        assert client.post("/predict", json=body(**inputs)).is_success
        first.kill()
    assert question.result().status_code in (200, 503)  # 200 if it arrived after the death
    assert client.post("/predict", json=body(**inputs)).is_success
    assert explaining_process(client, process, request).pid != first.pid


@pytest.fixture
def run():
    """Stand in for the one call that would open a socket."""
    with patch.object(Server, "run", autospec=True) as run:
        yield run


@pytest.mark.parametrize("host", ["0.0.0.0", "::"])
def test_other_hosts_need_an_api_key(host, run, saved, monkeypatch, capsys):
    monkeypatch.setattr(litserve.server, "LIT_SERVER_API_KEY", "")
    with pytest.raises(SystemExit):
        main([str(saved), "--host", host])
    assert "LIT_SERVER_API_KEY" in capsys.readouterr().err
    run.assert_not_called()

    monkeypatch.setattr(litserve.server, "LIT_SERVER_API_KEY", KEY)
    main([str(saved), "--host", host])
    server, bound = run.call_args.args[:2]
    assert (bound, server.setup_auth()) == (host, litserve.server.api_key_auth)


@pytest.mark.parametrize(("options", "seconds"), [([], 0.05), (["--batch-window-ms", "5"], 0.005)])
def test_the_batching_window_can_be_set(options, seconds, run, saved):
    main([str(saved), *options])
    assert run.call_args.args[0].lit_api.batch_timeout == seconds


def test_a_bad_file_or_setting_stops_the_command_with_a_sentence(run, tiny, tmp_path, capsys):
    tiny().save(tmp_path / "unfitted.pt")
    (tmp_path / "notes.txt").write_text("not a model")
    for arguments, message in {
        ("absent.pt",): "No such file",
        ("notes.txt",): "not a saved model",
        ("unfitted.pt",): "not fitted",
        ("unfitted.pt", "--batch-window-ms", "0"): "above 0",
    }.items():
        with pytest.raises(SystemExit):
            main([str(tmp_path / arguments[0]), *arguments[1:]])
        assert message in capsys.readouterr().err
    run.assert_not_called()
