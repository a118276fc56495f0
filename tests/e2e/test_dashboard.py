"""The Grafana dashboard's queries, which promtool runs on the series of real servers."""

import json
import re
import subprocess
from itertools import combinations

import pytest

from harness import ROOT
from test_auth import new_key

DASHBOARD = json.loads((ROOT / "tools/musterd/dashboard.json").read_text())
PANELS = [panel for panel in DASHBOARD["panels"] if panel["type"] != "row"]
TARGETS = [target for panel in PANELS for target in panel["targets"]]
VARIABLES = [{"expr": selector, "legendFormat": "{{%s}}" % label}
             for variable in DASHBOARD["templating"]["list"] if variable["type"] == "query"
             for selector, label in [re.fullmatch(r"label_values\((.*), (\w+)\)",
                                                  variable["query"]).groups()]]


@pytest.fixture
def config(tmp_path):
    """With all that some metric needs."""
    return {"auth": {"fleet_key": new_key(tmp_path, 7)},
            "tenants": {"red": {"max_jobs": 5, "max_leases": 50}}}


def scrape(node):
    """Its series as Prometheus would store them, with each counter rising."""
    target = f'job="muster",instance="{node.address}"'
    text = node.api.request("GET", "/metrics").text + "up 1\n"
    for name, labels, value in re.findall(r"^(\w+)(?:{(.*)})? (\S+)$", text, re.MULTILINE):
        step = int(name.endswith(("_total", "_bucket", "_count", "_sum")))
        yield {"series": f"{name}{{{target},{labels}}}", "values": f"{float(value):f}+{step}x5"}


def parts(target):
    """What must each give a series: the query, its selectors, and the labels that it names."""
    def having(label, query):
        return f"count by ({label}) ({query}) unless on ({label}) vector(1)"

    query = target["expr"]
    groups = re.findall(r" by \((.*?)\)", query)
    bare = re.sub(r" by \(.*?\)|\[.*?\]", "", query)
    selectors = [each for each, call in re.findall(r"\b([a-z_]\w*(?:{.*?})?)(\s*\()?", bare)
                 if not call and each not in ("and", "or", "unless")]
    yield query
    for selector in selectors:
        yield selector
        for label in re.findall(r"\w+", " ".join(groups)) + re.findall(r"(\w+)[=!]", selector):
            yield having(label, selector)
    for label in re.findall(r"{{(.*?)}}", target.get("legendFormat", "")):
        yield having(label, query)


def faults(folder, targets, nodes, chosen=".*"):
    """promtool's complaints, if a query does not parse or some part of it gives nothing."""
    def filled(query):
        return (query.replace("$job", "muster").replace("$instance", chosen)
                .replace("$__rate_interval", "5m"))

    queries = sorted({filled(part) for target in targets for part in parts(target)})
    (folder / "test.yaml").write_text(json.dumps({"tests": [{
        "interval": "1m", "input_series": [series for node in nodes for series in scrape(node)],
        "promql_expr_test": [{"expr": f"absent({query})", "eval_time": "5m", "exp_samples": []}
                             for query in queries]}]}))
    result = subprocess.run(["promtool", "test", "rules", folder / "test.yaml"], text=True,
                            capture_output=True)
    return result.stdout + result.stderr if result.returncode != 0 else ""


def test_every_query_has_data_on_a_single_server(musterd, config, tmp_path):
    server = musterd(**config)
    server.api.open("a", demand=1, tenant="red")
    assert faults(tmp_path, TARGETS + VARIABLES, [server]) == ""


def test_every_query_has_data_when_a_follower_is_chosen(cluster, config, tmp_path):
    nodes = cluster(**config)
    nodes[0].api.open("a", demand=1, tenant="red")
    follower = nodes[1].address
    assert faults(tmp_path, TARGETS + VARIABLES, nodes, follower) == ""
    assert faults(tmp_path, [{"expr": 'muster_leases{instance=~"$instance"}'}], nodes, follower)


def test_a_wrong_query_is_found(server, tmp_path):
    good = {"expr": "sum by (state) (muster_jobs)", "legendFormat": "{{state}}"}
    assert faults(tmp_path, [good], [server]) == ""
    for wrong in ({"expr": "sum by (state) (muster_jobs"},
                  {"expr": "muster_jobs or muster_job"},
                  {"expr": "sum by (state, status) (muster_jobs)"},
                  {"expr": 'muster_jobs{state="busy"}'},
                  {"expr": 'muster_jobs{status!="idle"}'},
                  {"expr": "muster_jobs / muster_leases"},
                  {"legendFormat": "{{instance}}"}):
        assert faults(tmp_path, [good | wrong], [server]), wrong


def test_panels_have_a_place_a_unit_and_the_chosen_data_source():
    def cells(panel):
        x, y, width, height = (panel["gridPos"][key] for key in "xywh")
        assert x + width <= 24
        return {(x + i, y + j) for i in range(width) for j in range(height)}

    assert not any(a & b for a, b in combinations(map(cells, DASHBOARD["panels"]), 2))
    assert len({panel["id"] for panel in DASHBOARD["panels"]}) == len(DASHBOARD["panels"])
    for panel in PANELS:
        assert panel["datasource"]["uid"] == "$datasource"
        assert panel["fieldConfig"]["defaults"]["unit"]
        assert len({target["refId"] for target in panel["targets"]}) == len(panel["targets"])
