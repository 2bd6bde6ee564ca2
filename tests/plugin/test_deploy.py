"""The files in deploy/, as far as they can be tried with no Docker engine and no running systemd."""

import json
import re
import shlex

import pytest

from tests.scans import ROOT, mri_scan, run
from tests.wire import stream, with_parameters

DESCRIPTION = json.loads((ROOT / "deploy/open-recon.json").read_text())


def test_the_open_recon_description_keeps_its_rules():
    parameters, reconstruction = DESCRIPTION["parameters"], DESCRIPTION["reconstruction"]
    assert set(DESCRIPTION) == {"general", "reconstruction", "parameters"}
    assert DESCRIPTION["general"]["version"] == run("--version").stdout.split()[1]
    assert [reconstruction[key] for key in ("port", "emitter", "injector")] == [9002, "raw", "image"]
    assert reconstruction["content_qualification_type"] == "RESEARCH"
    assert len(parameters) <= 14
    assert all(re.fullmatch("[A-Za-z0-9]+", item["id"]) for item in parameters)
    assert {item["type"] for item in parameters} <= {"boolean", "int", "double", "string", "choice"}
    assert [item["type"] for item in parameters if item["id"] == "config"] == ["choice"]


@pytest.mark.parametrize("in_header", [True, False])
def test_the_server_takes_every_choice_of_it_in_silence(serve, in_header):
    server, defaults = serve(), {item["id"]: item["default"] for item in DESCRIPTION["parameters"]}
    for item in DESCRIPTION["parameters"]:
        for choice in item.get("values", []):
            values = defaults | {item["id"]: choice["id"]}
            replies = server.exchange(
                stream(with_parameters(mri_scan(), **values)) if in_header else stream(mri_scan(), **values)
            )
            assert (replies.texts, len(replies.images)) == ([], {"direct": 1, "tv": 2}.get(choice["id"], 3))


def test_the_units_command_starts_a_server(serve, tmp_path):
    command = re.search("ExecStart=conrecon serve (.*) [$]OPTIONS", (ROOT / "deploy/conrecon.service").read_text())[1]
    (tmp_path / "etc/conrecon").mkdir(parents=True)
    server = serve(*(word.lstrip("/") for word in shlex.split(command)), cwd=tmp_path)
    assert (tmp_path / "var/lib/conrecon/studies" / server.exchange(stream(mri_scan(1))).written).is_dir()
