"""The files in deploy/, as far as they can be tried with no Docker engine and no running systemd."""

import json
import re
import shlex
import socket
import subprocess

import pytest

from conrecon.binding import BUILD
from tests.scans import ROOT, mri_scan, run
from tests.wire import exchange, stream, wait_for, with_parameters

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


def test_haproxy_goes_on_with_a_server_stopped(serve, tmp_path):
    servers, config = [serve(), serve()], (ROOT / "deploy/haproxy.cfg").read_text()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port, descriptor = listener.getsockname()[1], listener.fileno()
        for old, new in ((9002, f"fd@{descriptor}"), (9003, servers[0].address), (9004, servers[1].address)):
            config = config.replace(f"127.0.0.1:{old}", new)
        (tmp_path / "haproxy.cfg").write_text(config)
        with (tmp_path / "log").open("w") as log:
            proxy = subprocess.Popen(
                ["/usr/sbin/haproxy", "-db", "-f", tmp_path / "haproxy.cfg"], pass_fds=[descriptor], stderr=log
            )
    try:
        first = exchange(port, stream(mri_scan(1)))
        wait_for(lambda: any("status=done" in server.log() for server in servers))
        used, other = sorted(servers, key=lambda server: "status=done" not in server.log())
        used.stop()
        assert (exchange(port, stream(mri_scan(1)))[1] == first[1]).all()
        wait_for(lambda: "is DOWN" in (tmp_path / "log").read_text())
        assert (exchange(port, stream(mri_scan(1)))[1] == first[1]).all()
        assert (tmp_path / "log").read_text().count("is DOWN") == 1
        wait_for(lambda: other.log().count("status=done") == 2)
        assert other.log().count("status=") == 2
    finally:
        proxy.kill()
        proxy.wait()


def test_the_man_page_and_the_completion_know_every_command():
    def complete(*words):
        script = f'source deploy/completion.bash; COMP_WORDS=("$@"); COMP_CWORD={len(words)}'
        script += '; _conrecon "$1"; echo "${COMPREPLY[@]}"'
        return subprocess.run(
            ["bash", "-c", script, "bash", BUILD / "conrecon", *words], cwd=ROOT, capture_output=True, text=True
        ).stdout.split()

    assert sorted(re.findall(r"^\.TP\n\.B ([a-z]+)$", (ROOT / "docs/conrecon.1").read_text(), re.M)) == complete("")
    assert complete("batch", "--sha") == ["--shard"]
