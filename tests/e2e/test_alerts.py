"""The alert rules over a whole cluster, fed with the series that its nodes really have."""

import json
import re

from harness import wait_until
from test_monitoring import ALERTS, promtool

DAY = 24 * 3600


def series_of(node, instance, job="checkin"):
    """As Prometheus would store them. Counters of work rise, and all else stands still. Targets
    often have a label `name`."""
    found = {f'up{{job="{job}",instance="{instance}"}}': "1+0x60"}
    for name, labels, value in re.findall(r"^(muster_\w+)(?:{(.*)})? (.*)",
                                          node.api.request("GET", "/metrics").text, re.MULTILINE):
        rise = 9 if name in ("muster_checkins_total", "muster_worker_polls_total") else 0
        found[f'{name}{{job="{job}",instance="{instance}",name="{instance}",{labels}}}'] = (
            f"{value}+{rise}x60")
    return found


def changed(series, **values):
    for name in values:
        assert any(key.startswith(name + "{") for key in series), name
    return {key: values.get(key.split("{")[0], value) for key, value in series.items()}


def assert_firing(folder, cases):
    """Each case is the series, and the alerts that fire with their instances."""
    (folder / "test.yaml").write_text(json.dumps({"rule_files": [str(ALERTS)], "tests": [{
        "name": title, "interval": "1m",
        "input_series": [{"series": name, "values": values} for name, values in series.items()],
        "promql_expr_test": [{
            "expr": 'count by (alertname, instance) (ALERTS{alertstate="firing"})',
            "eval_time": "25m",
            "exp_samples": [{"labels": f'{{alertname="{alert}",instance="{instance}"}}'
                             .replace(',instance=""', ""), "value": 1}
                            for alert, instance in firing]}],
    } for title, (series, firing) in cases.items()]}))
    promtool("test", "rules", folder / "test.yaml")


def test_the_rules_are_right_on_followers(cluster, server, tmp_path):
    leader, follower, _ = cluster()
    leader.api.open("a", demand=1)
    wait_until(lambda: leader.api.stats()["longest_wait"] > 0, "the round to wait")
    a, b, alone = series_of(leader, "a"), series_of(follower, "b"), series_of(server, "alone")
    ill, quiet = {"muster_healthy": "0+0x60"}, {"muster_checkins_total": "5+0x60"}

    def gone(series):
        return {key: "1 0+0x59" if key.startswith("up{") else "1 stale" for key in series}

    assert_firing(tmp_path, {
        "all is well": (a | b, []),
        "nobody reaches a follower": (a | changed(b, **quiet), [("MusterNoCheckins", "b")]),
        "nobody needs to": (changed(a, muster_longest_wait_seconds="0+0x60")
                            | changed(b, **quiet), []),
        "another server's round waits": (a | changed(alone, **quiet), []),
        "a follower has no link": (a | changed(b, **ill), [("MusterNodeCutOff", "b")]),
        "nobody leads": (changed(b, **ill) | changed(series_of(follower, "a"), **ill),
                         [("MusterNoLeader", "")]),
        "a follower is down": (a | gone(b), [("MusterDown", "b")]),
        "something else is down": (a | b | {'up{job="checkin",instance="db"}': "0+0x60"}, []),
        "a former leader's last rounds failed": (a | b | {
            f'muster_round_events_total{{job="checkin",instance="b",event="{event}"}}': "0 1 stale"
            for event in ("opened", "failed")}, []),
    })


def test_a_certificate_is_reported_late_in_its_life(tmp_path):
    def valid(start, end):
        """The test's own time begins at 0."""
        return {f'muster_certificate_{name}_timestamp_seconds{{instance="a"}}': f"{days * DAY}+0x60"
                for name, days in (("start", start), ("expiry", end))}

    assert_firing(tmp_path, {
        "a month is left": (valid(-60, 30), []),
        "ten days are left": (valid(-80, 10), [("MusterCertificateExpiring", "a")]),
        "a short life has just begun": (valid(-1, 5), []),
        "and is ending": (valid(-5, 1), [("MusterCertificateExpiring", "a")]),
        "it is over": (valid(-90, -1), [("MusterCertificateExpired", "a")]),
    })
