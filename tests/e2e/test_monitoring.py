"""What an operator watches with: Prometheus, musterctl top, and systemd."""

import json
import os
import pty
import re
import select
import signal
import socket
import subprocess
from contextlib import contextmanager, suppress
from urllib.parse import quote

import yaml

from harness import PATIENCE, ROOT, Api, Certificate, free_port, program, run, wait_until
from harness.cluster import Member, await_leader
from test_durability import full_disk, stalled_control_thread
from test_faults import stopped_thread

ALERTS = ROOT / "tools/musterd/alerts.yaml"
RULES = yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]


def promtool(*arguments, text=None):
    result = subprocess.run(["promtool", *arguments], input=text, text=True, capture_output=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_promtool_passes_the_metrics_and_the_rules_name_real_ones(server, musterd, keys):
    node = musterd(cluster=keys, listen_http=f"127.0.0.1:{free_port()}",
                   listen_http_tls=Certificate(server.folder / "devices").config)
    wait_until(lambda: "etcd_quota" in node.api.request("GET", "/metrics").text, "etcd's size")
    pages = [each.api.request("GET", "/metrics").text for each in (server, node)]
    metrics = pages[0] + "\n".join(re.findall("^muster_(?:etcd|cluster|certificate)_.*", pages[1],
                                              re.MULTILINE))

    for page in pages:
        promtool("check", "metrics", text=page)
    promtool("check", "rules", "--lint-fatal", ALERTS)
    names = re.findall(r"muster_\w+", ALERTS.read_text())
    assert "muster_healthy" in names
    for name in names:
        assert re.search(f"^{name}[ {{]", metrics, re.MULTILINE), name


def test_each_alert_fires_on_its_trouble_and_on_no_other(tmp_path):
    well = {
        'up{job="muster"}': "1+0", "muster_healthy": "1+0", "muster_checkins_total": "0+9",
        'muster_worker_polls_total{worker="0"}': "0+9", "muster_ring_full_total": "5+0",
        "muster_longest_wait_seconds": "9+0", "muster_evictions_total": "5+0",
        'muster_commit_duration_seconds_bucket{le="0.1"}': "0+9",
        'muster_commit_duration_seconds_bucket{le="5"}': "0+9",
        'muster_commit_duration_seconds_bucket{le="+Inf"}': "0+9",
        'muster_step_duration_seconds_bucket{le="0.25"}': "0+9000",
        "muster_step_duration_seconds_count": "5+9000",
        'muster_round_events_total{event="opened"}': "0+9", "muster_policy_errors_total": "5+0",
        'muster_round_events_total{event="failed"}': "0+1", "muster_leases": "5+0",
        "muster_bindings": "5+0", "muster_tombstones": "5+0", "muster_lease_limit": "100+0",
        "muster_series_memory_bytes": "70+0", "muster_series_memory_limit_bytes": "100+0",
        "muster_commit_failures_total": "5+0", "muster_etcd_compaction_failures_total": "5+0",
        "muster_etcd_used_bytes": "70+0", "muster_etcd_quota_bytes": "100+0",
        "muster_drained": "0+0",
        "muster_reload_refused": "0+0",
        "muster_port_up": "1+0", 'muster_port_events_total{event="link_change"}': "9+0.1",
        'muster_port_dropped_packets_total{reason="imissed"}': "900+9",
        'muster_port_dropped_packets_total{reason="ierrors"}': "900+9",
    }
    troubles = {
        "MusterDown": {'up{job="muster"}': "0+0"},
        "MusterCannotStore": {"muster_healthy": "0+0"},
        "MusterNoLeader": {
            "muster_healthy": "0+0", 'muster_cluster_leader{cluster_name="c"}': "0+0"},
        "MusterNodeCutOff": {
            "muster_healthy": "0+0", 'muster_cluster_leader{cluster_name="c"}': "0+0",
            'muster_healthy{instance="b"}': "1+0",
            'muster_cluster_leader{cluster_name="c",instance="b"}': "1+0"},
        "MusterPortDown": {"muster_healthy": "0+0", "muster_port_up": "0+0"},
        "MusterPortUnstable": {'muster_port_events_total{event="link_change"}': "0+1"},
        "MusterPortOverflows": {'muster_port_dropped_packets_total{reason="imissed"}': "0+99"},
        "MusterPortErrors": {'muster_port_dropped_packets_total{reason="ierrors"}': "0+99"},
        "MusterWorkerStalled": {'muster_worker_polls_total{worker="0"}': "9+0"},
        "MusterNoCheckins": {"muster_checkins_total": "9+0"},
        "MusterLeftDrained": {"muster_drained": "1+0", "muster_checkins_total": "9+0"},
        "MusterOverloaded": {"muster_ring_full_total": "0+1"},
        "MusterSlowCommits": {'muster_commit_duration_seconds_bucket{le="0.1"}': "0+4"},
        "MusterCommitsFailing": {"muster_commit_failures_total": "0+1"},
        "MusterEtcdNearQuota": {"muster_etcd_used_bytes": "80+0"},
        "MusterEtcdNotCompacted": {"muster_etcd_compaction_failures_total": "0+6"},
        "MusterLongSteps": {"muster_step_duration_seconds_count": "5+9001"},
        "MusterRoundStarved": {"muster_longest_wait_seconds": "3000+60"},
        "MusterRoundsFailing": {'muster_round_events_total{event="failed"}': "0+3"},
        "MusterNearLeaseLimit": {"muster_tombstones": "85+0"},
        "MusterNearSeriesLimit": {"muster_series_memory_bytes": "80+0"},
        "MusterWaitingRoomFull": {"muster_evictions_total": "0+1"},
        "MusterPolicyFailing": {"muster_policy_errors_total": "0+1"},
        "MusterReloadRefused": {"muster_reload_refused": "1+0"},
        "MusterCertificateExpiring": {"muster_certificate_start_timestamp_seconds": "0+0",
                                      "muster_certificate_expiry_timestamp_seconds": "3300+0"},
        "MusterCertificateExpired": {"muster_certificate_expiry_timestamp_seconds": "60+0"},
    }
    assert list(troubles) == [rule["alert"] for rule in RULES]
    (tmp_path / "test.yaml").write_text(json.dumps({"rule_files": [str(ALERTS)], "tests": [{
        "interval": "1m",
        "input_series": [{"series": name, "values": f"{values}x60"}
                         for name, values in (well | changes).items()],
        "promql_expr_test": [{
            "expr": 'count by (alertname) (ALERTS{alertstate="firing"})', "eval_time": "50m",
            "exp_samples": [{"labels": f'{{alertname="{alert}"}}', "value": 1}]}],
    } for alert, changes in troubles.items()]}))

    promtool("test", "rules", tmp_path / "test.yaml")


def refuse_a_reload(server, others=()):
    def gauge(node):
        metrics = node.api.request("GET", "/metrics").text
        return re.findall(r"^muster_reload_refused (.*)", metrics, re.MULTILINE)

    for ask in (lambda: server.process.signal(signal.SIGHUP),
                lambda: server.api.request("POST", "/v1/reload")):
        errors = server.log.count(" error: not reloaded")
        assert gauge(server) == ["0"]
        server.configure(tick="soon")
        ask()
        wait_until(lambda: server.log.count(" error: not reloaded") > errors, "the error")
        assert gauge(server) == ["1"] and all(gauge(other) == ["0"] for other in others)
        server.reload(tick=None)
    assert gauge(server) == ["0"]


def test_a_refused_reload_is_an_error_and_a_metric_until_one_succeeds(server):
    refuse_a_reload(server)


def test_each_node_shows_its_own_refused_reload(musterd, tmp_path, request):
    etcd = Member(tmp_path)
    request.addfinalizer(etcd.kill)
    etcd.await_ready()
    a, b = (musterd(cluster={"etcd": etcd.endpoint, "node": name}) for name in "ab")
    await_leader([a, b])

    refuse_a_reload(a, [b])
    refuse_a_reload(b, [a])
    a.stop()
    b.stop()


def test_a_long_step_is_shown_for_the_period_that_holds_it(server):
    def longest(period):
        return server.api.request("GET", f"/v1/stats?period={period}").json["longest_step"]

    def steps(suffix):
        metrics = server.api.request("GET", "/metrics").text
        return float(re.search(f"^muster_step_duration_seconds_{suffix} (.*)", metrics, re.M)[1])

    count = steps("count")
    server.api.open("a", demand=1, payload="x" * 500)

    wait_until(lambda: 0 < longest("50ms") < longest("1h"), "the longest step to lie further back")
    assert longest("1h") <= steps("sum") + 0.001 and steps("count") > count
    assert server.api.request("GET", "/v1/stats?period=0").status == 400


@contextmanager
def prometheus(folder, scrape):
    """Gives a function that makes a query, and returns its values."""
    api = Api(f"127.0.0.1:{free_port()}")
    (folder / "prometheus.yaml").write_text(json.dumps({
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(ALERTS)], "scrape_configs": [{"job_name": "muster", **scrape}]}))

    def query(expression):
        with suppress(ConnectionError):
            response = api.request("GET", f"/api/v1/query?query={quote(expression)}")
            if response.status == 200:
                return [float(row["value"][1]) for row in response.json["data"]["result"]]

    with subprocess.Popen(["prometheus", "--config.file=prometheus.yaml", "--log.level=warn",
                           "--storage.tsdb.path=data", f"--web.listen-address={api.address}"],
                          cwd=folder) as process:
        try:
            yield query
        finally:
            process.kill()


def test_prometheus_scrapes_with_a_token_over_tls_and_sees_a_full_disk(musterd, tmp_path):
    certificate, tokens = Certificate(tmp_path / "api"), tmp_path / "tokens"
    admin, reader = (run("musterctl", "token", "new", tokens, role).stdout.strip()
                     for role in ("admin", "read"))
    server = musterd(auth={"api_tokens": str(tokens)}, api_tls=certificate.config)
    server.api = Api(server.api.address, admin, certificate.trust())
    server.api.open("a", demand=1)
    server.api.open("starved", demand=1, public_constraint={"ram": 99})
    server.device(1).take_seat()
    waited = server.api.round("a")["waited"]

    with prometheus(tmp_path, {
            "scheme": "https", "tls_config": {"ca_file": str(certificate.path)},
            "authorization": {"credentials": reader},
            "static_configs": [{"targets": [server.api.address]}]}) as query:
        assert wait_until(lambda: query("muster_leases"), "a scrape") == [1]
        assert query("muster_round_fill_seconds_sum") == [waited]
        [bound] = query("histogram_quantile(1, muster_round_fill_seconds_bucket)")
        assert waited <= bound <= max(0.1, 2.5 * waited)
        assert query("muster_commit_duration_seconds_count") == query("muster_commits_total")
        assert query("muster_longest_wait_seconds")[0] > 0
        assert query("process_resident_memory_bytes")[0] > 1 << 20
        with full_disk(server):
            server.api.request("POST", "/v1/jobs", {"name": "b", "demand": 1})
            wait_until(lambda: query('ALERTS{alertname="MusterCannotStore"}'), "the alert")


@contextmanager
def on_a_terminal(server, *arguments):
    """Gives the process, and a function that reads on until some text has been shown."""
    ours, theirs = pty.openpty()

    def read_until(text):
        shown = ""
        while text not in shown:
            assert select.select([ours], [], [], PATIENCE)[0], shown
            shown += os.read(ours, 1).decode()

    with subprocess.Popen([program("musterctl"), *arguments, "--api", server.api.address],
                          stdout=theirs, stderr=theirs) as process:
        try:
            yield process, read_until
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)


def test_top_shows_rates_drops_and_progress(musterd):
    server = musterd(dataplane={"workers": 2})
    server.api.submit("resting", demand=1)
    server.api.open("keyboard", demand=4, total_round=3, public_constraint={"ram": 999})
    server.device(1, ram=999).report(server.device(1, ram=999).take_seat()["lease"])
    server.device(2, ram=999).take_seat()
    server.gen("flood", "--rate", 2000, "--duration", "1m")
    wait_until(lambda: server.api.stats()["checkins"] > 100)

    frame = server.ctl_json("top", "--interval", "500ms")
    shown = server.ctl("top", "--interval", "100ms").stdout

    rates = frame["rates"]
    assert rates["checkins"] > 0 and rates["accepts"] == rates["dropped"]["malformed"] == 0
    assert len(rates["workers"]) == 2 and [job["name"] for job in frame["jobs"]] == ["keyboard"]
    assert re.search(r"keyboard +1/3 .*\[#{5}\+{5}\.{10}\] 1/4 reported, 1 running", shown), shown
    assert "\x1b" not in shown


def test_top_outlasts_a_restart(server):
    with on_a_terminal(server, "top", "--interval", "100ms") as (_, read_until):
        read_until("0 active")
        server.kill()
        read_until("cannot connect")
        server.start()
        server.api.open("a", demand=1)
        read_until("0/1 reported")


def test_round_wait_shows_progress_only_on_a_terminal(server):
    server.api.open("a", demand=1)
    assert "[" not in server.ctl("round", "wait", "a", "--timeout", "400ms", status=1).stderr

    with on_a_terminal(server, "round", "wait", "a") as (process, read_until):
        read_until("0/1 reported, 0 running")
        lease = server.device(1).take_seat()["lease"]
        read_until("+] 0/1 reported, 1 running")
        server.device(1).report(lease)
        read_until("\r\x1b[KRound 1 is done")
        assert process.wait(PATIENCE) == 0


def test_systemd_is_told_of_each_step_and_of_no_stalled_thread(musterd, tmp_path):
    def hear(word):
        while not (message := systemd.recv(4096).decode()).startswith(word):
            pass
        return message

    def falls_silent():
        return not select.select([systemd], [], [], 0.5)[0] or not systemd.recv(4096)

    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0muster-test-{os.getpid()}")
        systemd.settimeout(PATIENCE)
        server = musterd(prefix=["env", f"NOTIFY_SOCKET=@muster-test-{os.getpid()}",
                                 "WATCHDOG_USEC=800000"])
        hear("READY=1")
        server.api.put("/v1/drain")
        hear("WATCHDOG=1")
        server.process.signal(signal.SIGHUP)
        assert re.fullmatch(r"RELOADING=1\nMONOTONIC_USEC=\d+", hear("RELOADING"))
        hear("READY=1")
        for stall in (stopped_thread(server.process.pid, "worker-0"),
                      stalled_control_thread(server)):
            with stall:
                wait_until(falls_silent, "the watchdog to go unfed")
            hear("WATCHDOG=1")
        server.stop()
        hear("STOPPING=1")
