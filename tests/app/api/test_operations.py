"""Overload, deadlines, API keys, the root path, logs and metrics, on real servers."""

import json
import re

import numpy as np
import psutil
import pytest

from tests.app.api.sample_requests import NPY_HEADERS, SLOW_BODY, SLOW_PATH, SMALL_REQUEST
from tests.samples import encode_image, encode_npy, render_line
from tests.servers import (
    get_metric,
    is_idle,
    start_request,
    start_server,
    wait_until,
)


@pytest.fixture(scope="module")
def small_limits_server():
    limits = ["--max-queue", 1, "--max-body-bytes", 300_000, "--max-queue-bytes", 500_000]
    with start_server("--model", "builtin", "--threads", 1, "--max-items", 2, *limits) as server:
        yield server


def test_full_queue_rejects_before_body_and_disconnects_free_it(small_limits_server):
    with (
        start_request(small_limits_server, SLOW_PATH, SLOW_BODY),
        start_request(small_limits_server, SLOW_PATH, SLOW_BODY),
    ):
        wait_until(lambda: get_metric(small_limits_server, "ctcd_queue_depth") == 1)
        with start_request(small_limits_server, content_length=1000) as third:
            response = third.getresponse()
            assert (response.status, json.load(response)["code"]) == (429, "overloaded")
            assert int(response.getheader("retry-after")) >= 1
        assert small_limits_server.get("/healthz").status_code == 200
    wait_until(lambda: is_idle(small_limits_server), 10)
    assert get_metric(small_limits_server, "ctcd_requests_total", status="499") == 2
    assert get_metric(small_limits_server, "ctcd_queue_depth") == 0
    assert small_limits_server.post("/v1/decode", json=SMALL_REQUEST).json()["text"] == "a"


def test_individual_and_total_body_sizes_are_limited(small_limits_server):
    with start_request(small_limits_server, content_length=300_001) as request:
        assert request.getresponse().status == 413
    chunks = (bytes(100_000) for _ in range(4))
    assert (
        small_limits_server.post("/v1/decode", content=chunks, headers=NPY_HEADERS).status_code
        == 413
    )
    with start_request(small_limits_server, SLOW_PATH, SLOW_BODY):
        wait_until(lambda: not is_idle(small_limits_server))
        assert (
            small_limits_server.post(
                "/v1/decode", content=bytes(300_000), headers=NPY_HEADERS
            ).status_code
            == 429
        )
    response = small_limits_server.post("/v1/decode/batch", json={"items": [SMALL_REQUEST] * 3})
    assert (response.status_code, "max_items" in response.text) == (413, True)


def test_deadline_cancels_work():
    with start_server("--model", "builtin", "--deadline", 0.3) as server:
        assert server.post(SLOW_PATH, content=SLOW_BODY, headers=NPY_HEADERS).status_code == 504
        files = [("logits", SLOW_BODY)] * 3
        assert server.post(SLOW_PATH.replace("?", "/batch?"), files=files).status_code == 504
        wait_until(lambda: is_idle(server), 5)
        assert "Traceback" not in server.log


def test_api_key_cors_and_access_log():
    env = {
        "CTCD_API_KEY": "s3cret",
        "CTCD_CORS_ORIGIN": "https://a.example",
        "CTCD_MODEL": "builtin",
    }
    with start_server("--log-format", "json", "--access-log", env=env) as server:
        for invalid_headers in (
            {},
            {"authorization": "Bearer s3cre"},
            {"authorization": "Basic s3cret"},
        ):
            assert (
                server.post("/v1/decode", json=SMALL_REQUEST, headers=invalid_headers).status_code
                == 401
            )
            assert (
                server.get("/v1/models", headers=invalid_headers).json()["code"] == "unauthorized"
            )
        response = server.post(
            "/v1/recognize?label=Salary",
            files={"image": encode_image(render_line("Salary"))},
            headers={"authorization": "Bearer s3cret", "x-request-id": "trace-7"},
        )
        assert (response.json()["text"], response.headers["x-request-id"]) == ("Salary", "trace-7")
        for origin, is_allowed in (("https://a.example", True), ("https://b.example", False)):
            preflight_headers = {"origin": origin, "access-control-request-method": "POST"}
            assert (
                "access-control-allow-origin"
                in server.options("/v1/decode", headers=preflight_headers).headers
            ) == is_allowed
        wait_until(lambda: "trace-7" in server.log)
        lines = [json.loads(line) for line in server.log.splitlines()]
        assert [line["status"] for line in lines if line.get("request_id") == "trace-7"] == [200]
        assert "Salary" not in server.log
        assert "s3cret" not in server.log


def test_defaults_disable_cors_and_bind_loopback(server):
    response = server.post(
        "/v1/decode", json=SMALL_REQUEST, headers={"origin": "https://a.example"}
    )
    assert "access-control-allow-origin" not in response.headers
    sockets = psutil.Process(server.process.pid).net_connections()
    assert {s.laddr.ip for s in sockets if s.status == "LISTEN"} == {"127.0.0.1"}


def test_metrics_count_stages_and_contain_no_client_text(server):
    metric_labels = {
        "ctcd_requests_total": {"route": "/v1/recognize", "status": "200"},
        "ctcd_request_duration_seconds_count": {"route": "/v1/recognize"},
        "ctcd_stage_duration_seconds_count": {"stage": "infer"},
        "ctcd_decode_duration_seconds_count": {"decoder": "beam"},
        **{f"ctcd_{name}_count": {} for name in ("confidence", "loss", "frames")},
    }
    before = {name: get_metric(server, name, **labels) for name, labels in metric_labels.items()}
    data = {"decoder": "beam", "label": "ab"}
    response = server.post(
        "/v1/recognize", files={"image": encode_image(render_line("ab"))}, data=data
    )
    stages = {part.split(";")[0] for part in response.headers["server-timing"].split(", ")}
    assert stages == {"parse", "queue", "preprocess", "infer", "decode", "loss", "total"}
    assert {
        name: get_metric(server, name, **labels) - 1 for name, labels in metric_labels.items()
    } == before
    assert [server.get(path).status_code for path in ("/zzz", "/v1/models/zzz")] == [404, 404]
    assert "zzz" not in server.get("/metrics").text
    assert get_metric(server, "ctcd_requests_total", route="/v1/models/{name}", status="404")


def test_max_reply_bytes_limits_responses():
    with start_server("--model", "builtin", "--max-reply-bytes", 1_000_000) as server:
        small_matrix, large_matrix = (
            encode_npy(np.zeros((frames, 400), "f4")) for frames in (200, 300)
        )
        data = {"alphabet": "_" + "a" * 399, "label": "a", "gradient": True}
        assert server.post("/v1/loss", files={"logits": large_matrix}, data=data).status_code == 413
        accept_npy = {"accept": "application/x-npy"}
        assert server.post(
            "/v1/loss", files={"logits": large_matrix}, data=data, headers=accept_npy
        ).is_success
        assert server.post("/v1/loss", files={"logits": small_matrix}, data=data).is_success
        response = server.post("/v1/loss/batch", files=[("logits", small_matrix)] * 100, data=data)
        assert (response.status_code, "max_reply_bytes" in response.text) == (413, True)


def test_rejected_body_is_freed_immediately(server):
    process, body = (
        psutil.Process(server.process.pid),
        encode_npy(np.full((4000, 2500), np.nan, "f4")),
    )
    rss_bytes = []
    for _ in range(12):
        assert server.post("/v1/decode", content=body, headers=NPY_HEADERS).status_code == 422
        rss_bytes.append(process.memory_info().rss)
    assert rss_bytes[-1] - rss_bytes[1] < 4 * len(body)


@pytest.fixture(scope="module")
def prefixed_server():
    with start_server(
        "--model", "builtin", "--root-path", "/ocr/", "--api-key", "s3cret"
    ) as server:
        yield server


@pytest.mark.parametrize("prefix", ["/ocr", ""], ids=["forwarded", "stripped"])
def test_routes_metrics_and_pages_work_under_root_path(prefixed_server, prefix):
    def get_request_count(status):
        return get_metric(prefixed_server, "ctcd_requests_total", route="/v1/decode", status=status)

    before, key = (
        (get_request_count("200"), get_request_count("401")),
        {"authorization": "Bearer s3cret"},
    )
    assert (
        prefixed_server.post(f"{prefix}/v1/decode", json=SMALL_REQUEST, headers=key).json()["text"]
        == "a"
    )
    assert prefixed_server.post(f"{prefix}/v1/decode", json=SMALL_REQUEST).status_code == 401
    assert (get_request_count("200") - 1, get_request_count("401") - 1) == before
    assert prefixed_server.get(f"{prefix}/openapi.json").json()["servers"] == [{"url": "/ocr"}]
    assert prefixed_server.get("/ocr").headers["location"].endswith("/ocr/")

    pages = "".join(prefixed_server.get(prefix + page).text for page in ("/docs", "/"))
    links = re.findall(r'(?:src|href)="([^"#]+)"', pages)
    assert {"static/docs.js", "static/main.js"} < set(links)
    for link in links:  # they are relative, so they stay under the prefix
        assert prefixed_server.get(f"{prefix}/{link}").status_code == 200


def test_non_public_paths_require_api_key(prefixed_server):
    public_paths = {"/healthz", "/readyz", "/metrics"}
    for path, methods in prefixed_server.get("/openapi.json").json()["paths"].items():
        for method, operation in methods.items():
            is_public = prefixed_server.request(method, path).status_code != 401
            assert is_public == ("security" not in operation) == (path in public_paths)
    for path in ("/v2/decode", "/ocr/new", "/docs/x", "/ocr/v1/models/static/"):
        assert prefixed_server.get(path).status_code == 401
    assert prefixed_server.get("/static/%2e%2e/v1/models").status_code == 404


def test_post_route_rejects_get_and_redirects_trailing_slash(server):
    response = server.get("/v1/decode")
    assert (response.status_code, response.headers["allow"]) == (405, "POST")
    assert server.post("/v1/decode/", json=SMALL_REQUEST, follow_redirects=True).is_success
