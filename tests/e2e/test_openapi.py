"""The served OpenAPI description agrees with the routes, and with what they really answer."""

import json
import re
from urllib.parse import parse_qs, urlencode, urlsplit

import jsonschema

from harness import ROOT, wait_until
from harness.cluster import Member

ROUND = "/v1/jobs/a/rounds/1"
REVOCATION = "/v1/revocations/00000000-0000-0000-0000-000000000009"

CALLS = [
    ("POST", "/v1/jobs", {"name": "b", "demand": 1}),
    ("POST", "/v1/jobs", {
        "name": "full", "demand": 2, "total_round": 3, "over_selection": 1.5, "quorum": 0.5,
        "public_constraint": {"ram": 99}, "private_constraint": "@x:[1 2]", "deadline": "1h",
        "resources": {"ram": 2}, "runtime": "wasm", "confirm": "owner", "cooldown": 60}),
    ("POST", "/v1/jobs", {"name": "b", "demand": 1}),
    ("POST", "/v1/jobs", {"name": "b", "demand": 2}),
    ("PATCH", "/v1/jobs/full", {"max_failures": 3, "deadline": None}),
    ("PUT", "/v1/jobs/full/rounds/1", {"demand": 3}),
    ("PUT", "/v1/plan", {"scores": {"a": 1}, "groups": [{"condition": "*", "jobs": ["a"]}]}),
    ("PATCH", ROUND, {"demand": 4, "sealed": True}),
    ("PUT", f"{ROUND}/seats/0", {"attempt": 1, "failed": False}),
    ("PUT", REVOCATION, None),
    ("PUT", "/v1/jobs/a/key", {"key": "5a" * 32}),
    ("POST", "/v1/jobs", {"name": "once", "demand": 1, "series": "s", "exclude": ["a"]}),
    ("DELETE", "/v1/jobs/once", None),
    *[("GET", path, None) for path in (
        "/v1/series/a?tenant=default", "/v1/series/a/participants", "/v1/jobs/a/participants")],
    ("DELETE", "/v1/series/s", None),
    *[("GET", path, None) for path in (
        "/v1/jobs?limit=2", "/v1/jobs?state=idle&from=1", "/v1/jobs/a", "/v1/jobs/none",
        "/v1/jobs/full/explain", "/v1/jobs/b/explain", "/v1/jobs/a/key", "/v1/jobs/a/rounds",
        f"{ROUND}?wait=closed&timeout=0", f"{ROUND}/changes?limit=1", f"{ROUND}/seats",
        f"{ROUND}/seats/1", "/v1/revocations", REVOCATION, "/v1/plan", "/v1/supply?condition=*",
        "/v1/plan?from=1&limit=2", "/v1/jobs/a/rounds?limit=1", "/v1/offenders?kind=lying&limit=1",
        "/v1/trace", "/v1/stats", "/v1/backup", "/v1/openapi.json", "/metrics", "/healthz")],
    *[("GET", f"/v1/devices/{rest}", None) for rest in (
        "1", "2?attributes=%7B%22ram%22:4%7D&runtimes=wasm&from=1&limit=1")],
    *[(method, "/v1/drain", None) for method in ("PUT", "GET", "DELETE")],
    ("POST", "/v1/reload", None),
    ("GET", "/v1/audit", None),
    ("GET", "/v1/audit?job=a&action=job&since=1h&order=oldest&from=1&limit=1", None),
    ("GET", "/v1/cluster", None),
    ("POST", "/v1/cluster/secret", None),
    *[("DELETE", path, None) for path in (
        REVOCATION, ROUND, "/v1/jobs/a", "/v1/jobs/b?purge=true")],
]


def strict(schema):
    """Clients must allow for new keys, but the description must have every present one."""
    return {"additionalProperties": False} | schema if "properties" in schema else schema


def operations(description):
    return {(method.upper(), path) for path, item in description["paths"].items()
            for method in item if method != "parameters"}


def test_every_route_is_described(server):
    source = (ROOT / "sched/api/routes/routes.c").read_text()
    source = re.sub(r'ROUND_PATH(?: "([^"]*)")?', r'"/v1/jobs/JOB/rounds/ROUND\1"', source)

    assert operations(server.api.get("/v1/openapi.json")) == {
        (method, re.sub("[A-Z]+", lambda word: f"{{{word[0].lower()}}}", path))
        for method, path in re.findall(r'\{"([A-Z]+)", "([^"]+)"', source)}


def test_real_requests_and_responses_fit_the_description(musterd, tmp_path, request):
    etcd = Member(tmp_path)
    request.addfinalizer(etcd.kill)
    node = musterd(cluster={"etcd": etcd.await_ready().endpoint})
    wait_until(lambda: node.api.get("/v1/cluster")["nodes"], "the node to lead")
    server = musterd(policies=["external", "priority"])
    server.api.open("a", demand=3, max_participation=1)
    server.device(1, ram=4).take_seat()
    description = json.loads(server.api.request("GET", "/v1/openapi.json").text, object_hook=strict)
    succeeded = set()

    def check(value, media):
        jsonschema.validate(value, media["schema"] | {"components": description["components"]},
                            jsonschema.Draft202012Validator)

    for method, url, body in CALLS:
        [path] = [path for path in description["paths"]
                  if re.fullmatch(re.sub(r"\{\w+}", "[^/]+", path), urlsplit(url).path)]
        operation = description["paths"][path][method.lower()]
        parameters = {each["name"] for each in operation.get("parameters", [])}
        assert set(parse_qs(urlsplit(url).query)) <= parameters
        if body is not None:
            check(body, operation["requestBody"]["content"]["application/json"])

        response = (node if "/cluster" in path else server).api.request(method, url, body)

        told = operation["responses"][str(response.status) if response.status < 400 else "default"]
        if "$ref" in told:
            told = description["components"]["responses"][told["$ref"].split("/")[-1]]
        if media := told["content"][response.headers.get_content_type()]:
            check(response.json, media)
        if response.status < 400:
            succeeded.add((method, path))
    assert succeeded == operations(description)


def defaults_in(node):
    """Every schema that has a default. A response that is called so is no such thing."""
    if isinstance(node, dict):
        yield from [node] if "default" in node and "200" not in node else []
        node = list(node.values())
    for child in node if isinstance(node, list) else []:
        yield from defaults_in(child)


def test_every_default_is_accepted_as_written_and_is_the_real_one(server):
    description = server.api.get("/v1/openapi.json")
    schemas = description["components"]["schemas"]
    server.api.open("a", demand=1, series="a", max_participation=1)
    server.device(1).take_seat()
    server.api.delete(ROUND)
    names = {"job": "a", "round": 1, "seat": 0, "series": "a", "device": 1}
    calls = sorted(operations(description))
    tried = []

    for method, path in sorted(calls, key=lambda call: call[0] != "GET"):
        item = description["paths"][path]
        for parameter in item.get("parameters", []) + item[method.lower()].get("parameters", []):
            if "default" in (schema := parameter["schema"]):
                value = schema["default"]
                query = urlencode({parameter["name"]:
                                   value if isinstance(value, str) else json.dumps(value)})
                response = server.api.request(method, f"{path.format(**names)}?{query}")
                assert response.status == 200, (method, path, query, response.text)
                tried.append(schema)

    plain = server.api.submit("plain", demand=1)
    for name, method, path in (("JobSpec", "POST", "/v1/jobs"),
                               ("JobChanges", "PATCH", "/v1/jobs/plain")):
        for key, schema in schemas[name]["properties"].items():
            if "default" in schema:
                body = {"name": "plain", "demand": 1, key: schema["default"]}
                response = server.api.request(method, path, body)
                assert response.status == 200, (body, response.text)
                assert response.json[key] == plain[key], key
                tried.append(schema)

    assert [schema for schema in defaults_in(description) if schema not in tried] == []
    for schema in tried:
        jsonschema.validate(schema["default"], schema, jsonschema.Draft202012Validator)
