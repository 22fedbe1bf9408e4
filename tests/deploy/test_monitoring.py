"""The alert rules and the dashboard, against a real Prometheus that scrapes a real server."""

import contextlib
import json
import re
import subprocess
from pathlib import Path

import httpx
import pytest
import yaml

from tests.deploy.programs import DEPLOY_DIRECTORY, require_program, run_promtool
from tests.oracles import TWO_FRAME_PROBS
from tests.samples import encode_image, render_line
from tests.servers import find_free_port, wait_until

CONFIG_PATH, ALERTS_PATH = (
    DEPLOY_DIRECTORY / "prometheus" / name for name in ("prometheus.yml", "alerts.yml")
)
ALERT_CASES_PATH = Path(__file__).with_name("alert_cases.yml")
RULES = [
    rule for group in yaml.safe_load(ALERTS_PATH.read_text())["groups"] for rule in group["rules"]
]
PANELS = json.loads((DEPLOY_DIRECTORY / "grafana/dashboards/ctcd.json").read_text())["panels"]
QUERIES = {
    f"{panel['title']}: {target['refId']}": target["expr"].replace("$__rate_interval", "1m")
    for panel in PANELS
    for target in panel["targets"]
}
EXPRESSIONS = QUERIES | {rule["alert"]: rule["expr"] for rule in RULES}


def extract_metric_names(expression):
    """Return the identifiers in PromQL, except labels, ranges, strings, functions and keywords."""
    stripped = re.sub(r"\{.*?\}|\[.*?\]|\bby \(.*?\)|\".*?\"", "", expression)
    return set(re.findall(r"\b[a-z_]\w*\b(?! *\()", stripped)) - {"and", "or", "unless", "offset"}


@pytest.fixture(scope="module")
def query_prometheus(server, tmp_path_factory):
    """Yield a query function for a Prometheus that has scraped traffic with the shipped config."""
    directory, address = tmp_path_factory.mktemp("prometheus"), f"127.0.0.1:{find_free_port()}"
    config = yaml.safe_load(CONFIG_PATH.read_text())
    config["global"]["scrape_interval"] = "200ms"
    config["rule_files"] = [str(CONFIG_PATH.parent / name) for name in config["rule_files"]]
    config["scrape_configs"][0]["static_configs"][0]["targets"] = [f"127.0.0.1:{server.port}"]
    (directory / "prometheus.yml").write_text(yaml.safe_dump(config))
    flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=data"]
    command = [require_program("prometheus"), *flags, f"--web.listen-address={address}"]

    def run_query(expression):
        url, parameters = f"http://{address}/api/v1/query", {"query": expression}
        response = httpx.get(url, params=parameters, trust_env=False).raise_for_status()
        return [float(series["value"][1]) for series in response.json()["data"]["result"]]

    def send_traffic_and_check_scrape():
        assert process.poll() is None, "Prometheus stopped"
        server.post("/v1/decode", json={"logits": TWO_FRAME_PROBS, "alphabet": "_a", "label": "a"})
        server.post("/v1/document", files={"image": encode_image(render_line("a"))})
        server.post("/v1/decode", json={})
        with contextlib.suppress(httpx.HTTPError):
            return run_query('rate(ctcd_requests_total{route="/v1/decode", status="422"}[1m]) > 0')
        return False

    with subprocess.Popen(command, cwd=directory) as process:
        try:
            wait_until(send_traffic_and_check_scrape)
            yield run_query
        finally:
            process.terminate()


def test_configuration_and_rules_are_valid():
    run_promtool("check", "config", CONFIG_PATH)


def test_each_alert_fires_only_above_its_threshold():
    assert set(re.findall(r'alertname="(\w+)"', ALERT_CASES_PATH.read_text())) == {
        r["alert"] for r in RULES
    }
    run_promtool("test", "rules", ALERT_CASES_PATH)


@pytest.mark.parametrize("name", EXPRESSIONS)
def test_every_metric_exists(query_prometheus, name):
    metrics = extract_metric_names(EXPRESSIONS[name])
    assert metrics
    assert [metric for metric in metrics if not query_prometheus(metric)] == []


@pytest.mark.parametrize("name", QUERIES)
def test_every_panel_query_returns_data(query_prometheus, name):
    assert any(value >= 0 for value in query_prometheus(QUERIES[name]))  # false for NaN


def test_down_alert_is_inactive_for_a_healthy_server(query_prometheus):
    results = {rule["alert"]: query_prometheus(rule["expr"]) for rule in RULES}
    assert results["CtcdDown"] == []


def test_panels_use_the_provisioned_data_source():
    file = DEPLOY_DIRECTORY / "grafana/provisioning/datasources/prometheus.yml"
    (source,) = yaml.safe_load(file.read_text())["datasources"]
    assert {panel["datasource"]["uid"] for panel in PANELS} == {source["uid"]}
