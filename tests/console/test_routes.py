"""Every route as each role and as nobody, and the API, against a real `serve`."""

import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.console.clients import post, soup, words
from tests.console.served import HOSTILE, MARK
from tests.flows.studies import new_cases
from thyroflow.flows import api
from thyroflow.flows.console import api as json_routes
from thyroflow.flows.console import cases, metrics, people, runs, studies, versions

pytestmark = pytest.mark.slow

RANKS = {None: 0, "viewer1": 1, "reviewer1": 2, "approver1": 3}
NOBODY, VIEWER, REVIEWER, APPROVER = range(4)
S = "/studies/{name}"
LEAST_ROLE = {
    NOBODY: ["GET /sign-in", "POST /sign-in"],
    VIEWER: [
        *(f"GET {path}" for path in ("/", "/account", "/api", "/api/openapi.json", "/metrics")),
        *(f"GET {S}{tail}" for tail in ("/history", "/versions/compare", "/versions/{number}")),
        f"GET {S}/versions/{{number}}/reports/{{verdict}}",
        "GET /api/studies",
        *(
            f"GET {root}{S}{tail}"
            for root in ("", "/api")
            for tail in ("", "/performance", "/versions", "/runs", "/runs/{run}")
        ),
        "POST /account",
        "POST /sign-out",
    ],
    REVIEWER: [
        f"GET {S}/cases.csv",
        f"GET /api{S}/cases/{{number}}/explanation",
        f"POST /api{S}/search",
        *(f"GET {root}{S}/cases{tail}" for root in ("", "/api") for tail in ("", "/{number}")),
        *(
            f"POST {root}{S}{tail}"
            for root in ("", "/api")
            for tail in (
                "/cases",
                "/runs/score",
                *(f"/cases/{{number}}/{action}" for action in ("confirm", "box", "diagnosis")),
            )
        ),
    ],
    APPROVER: [
        *(f"GET {path}" for path in ("/people", "/audit", "/api/audit")),
        *(
            f"POST {root}{S}{tail}"
            for root in ("", "/api")
            for tail in ("/runs/train", "/versions/{number}/promote", "/versions/{number}/rollback")
        ),
    ],
}


def listed(served, files, **query):
    return (
        served.api("reviewer1")
        .get(f"/api/studies/{files.name}/cases", params=query)
        .json()["cases"]
    )


def test_each_role_gets_only_what_it_should(served):
    least = {route: rank for rank, routes in LEAST_ROLE.items() for route in routes}
    modules = json_routes, cases, metrics, people, runs, studies, versions
    found = {f"{m} {r.path}" for each in modules for r in each.router.routes for m in r.methods}
    assert found == set(least)

    name, approver = served.clinical.name, served.client("approver1")
    report = soup(approver.get(f"/studies/{name}/versions/1")).find(string="Read the report").parent
    known = {
        "name": name,
        "run": approver.get(f"/api/studies/{name}/runs").json()[0]["id"],
        "verdict": report["href"].rpartition("/")[2],
    }
    case = listed(served, served.clinical)[0]["id"]
    for person, rank in RANKS.items():
        browser, program = served.client(person), served.api(person) if person else served.client()
        for route in sorted(least, key=lambda route: "sign-" in route):
            method, path = route.split()
            is_json = path.startswith(("/api/", "/metrics"))
            client, allowed = program if is_json else browser, rank >= least[route]
            # What a role may do is sent to no study, so that the walk changes nothing.
            where = known | {"name": "absent"} if allowed and method == "POST" else known
            address = path.format(**where, number=case if "/cases" in path else 1)
            if method == "GET":
                answer = client.get(address, params={"a": 1, "b": 1} if "compare" in path else {})
            elif is_json:
                answer = client.post(address, json={})
            else:
                assert client.post(address).status_code == 403, f"{route} took no CSRF token"
                answer = post(client, address)
            to_sign_in = answer.headers.get("location", "").startswith("/sign-in")
            if not allowed:
                refused = answer.status_code == (403 if person else 401 if is_json else 303)
                assert refused and to_sign_in == (answer.status_code == 303), (person, route)
            elif method == "GET":
                assert answer.status_code == 200, (person, route, answer.text)
            else:
                expected = (401,) if path == "/sign-in" else (303, 404, 422)
                assert answer.status_code in expected, (person, route, answer.text)
                assert to_sign_in == (path == "/sign-out")
            if rank < REVIEWER or not allowed:
                assert not re.search(rf"\b{MARK}[-<& \\]", re.sub('"data:.*?"', "", answer.text)), (
                    route
                )
    assert approver.post(f"/api/studies/{name}/runs/train").status_code == 401


def test_hostile_text_stays_text(served):
    client, base = served.client("approver1"), f"/studies/{served.clinical.name}"
    (hostile,) = (c for c in listed(served, served.clinical) if HOSTILE in c["case_id"])
    case = f"{base}/cases/{hostile['id']}?whole=1"
    answers = [client.get(each) for each in (f"{base}/cases", case, f"{base}/history", "/audit")]
    answers += [
        client.get(f"{base}/versions/1"),
        post(client, f"{base}/cases", search=f"={HOSTILE}"),
    ]
    answers.append(post(client, f"{base}/cases/{hostile['id']}/diagnosis", label=HOSTILE))
    for answer in answers:
        assert "<img src=x onerror=alert(1)>" in words(answer), answer.url
        assert not soup(answer).select("[onerror], script:not([src])")
    assert soup(answers[1]).select_one("#evidence .sections section")
    assert "<script>alert(2)</script>" in words(client.get(f"{base}/cases?status=rejected"))
    assert "'=<img" in client.get(f"{base}/cases.csv").text


def test_the_api_scores_a_case_as_the_command_does(served):
    client, address = served.api("reviewer1"), f"/api/studies/{served.clinical.name}/cases"
    row = new_cases(1, 7).assign(sex="F", patient_id=f"{MARK}-posted")
    cells = row.iloc[0].dropna().astype(str).to_dict()
    first, again = (client.post(address, json={"cells": cells}).json() for _ in range(2))
    expected = api.score(served.clinical.study, row, home=served.home).table.iloc[0]
    assert first == again and first["by_hand"]
    assert (first["risk"], first["call"]) == (pytest.approx(expected.risk), expected.call)
    assert client.get(f"{address}/{first['id']}").json()["score"] == first
    stolen = client.post(address, json={"cells": cells | {"patient_id": "another"}})
    assert stolen.status_code == 409 and "another patient's" in stolen.json()["detail"]
    assert client.post(address, json={"cells": {"age": 3}}).status_code == 409

    cohort = pd.read_csv(served.nodules.folder / "cohort.csv").astype(str).iloc[0].to_dict()
    outside = {"cells": cohort | {"image": str(served.nodules.folder / cohort["image"])}}
    refused = client.post(f"/api/studies/{served.nodules.name}/cases", json=outside)
    assert refused.status_code == 409 and "data_roots" in refused.json()["detail"]


def test_metrics_and_logs_name_no_patient(served):
    password = (served.home / "password").read_text().strip()
    text = served.client().get("/metrics", auth=("thyroflow", password)).text
    values = {
        (sample.name, *(v for k, v in sorted(sample.labels.items()) if k != "study")): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
        if sample.labels["study"] == served.clinical.name
    }
    assert values["thyroflow_cases", "rejected"] == 1
    assert values["thyroflow_runs_total", "inbox", "succeeded"] >= 1
    assert values["thyroflow_open_alerts", "broken_table"] == 1
    assert 0 < values["thyroflow_last_success_age_seconds", "inbox"] < 3600
    assert f'thyroflow_failing{{study="{served.untrained.name}"}} 1.0' in text
    logs = "".join(file.read_text() for file in (served.home / "logs").iterdir())
    assert f"{MARK}-" not in text + logs


def test_schemathesis_finds_no_server_error(served, tmp_path):
    """On real cases and versions too. Rollbacks and runs are only tried where they are refused."""
    case = listed(served, served.clinical, status="scored")[-1]["id"]
    (tmp_path / "schemathesis.toml").write_text(
        f"""
        parameters = {{"path.name" = "{served.clinical.name}"}}
        [[operations]]
        include-path-regex = "/cases/"
        parameters = {{"path.name" = "{served.clinical.name}", "path.number" = {case}}}
        [[operations]]
        include-path-regex = "/(rollback|promote|runs/score)$"
        parameters = {{"path.name" = "{served.untrained.name}"}}
        [[operations]]
        include-path-regex = "/runs/train$"
        parameters = {{"path.name" = "absent"}}
        """
    )
    done = subprocess.run(
        [
            Path(sys.executable).with_name("schemathesis"),
            *("run", f"{served.url}/api/openapi.json", "--url", served.url, "--no-color"),
            *("--header", f"Authorization: Bearer {served.tokens['approver1']}"),
            *("--checks", "not_a_server_error,response_schema_conformance"),
            *("--phases", "fuzzing", "--max-examples", "15", "--seed", "0"),
            *("--request-timeout", "120", "--generation-database", "none"),
        ],
        cwd=tmp_path,
        env={"no_proxy": "*"},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert re.search(r"Tested: 19\b", done.stdout), done.stdout
