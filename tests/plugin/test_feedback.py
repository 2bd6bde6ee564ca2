"""Multi-round scans over the wire."""

import socket
import threading

import numpy as np
import pytest

from tests.scans import Raw, ct_scan, mri_scan, run
from tests.sites import acquired_part, subject
from tests.wire import CLOSE, ROUND_END, Client, opening, readouts, stream


def with_slice_count(scan):
    last = scan.head["idx"]["slice"].max()
    return scan.edit(
        "<encodingLimits>", f"<encodingLimits><slice><minimum>0</minimum><maximum>{last}</maximum></slice>"
    )


def rows_of(scan, steps):
    return scan.rows[np.isin(scan.head["idx"]["kspace_encode_step_1"], steps)]


def in_order(scan, rounds):
    return Raw(scan.xml, np.concatenate([rows_of(scan, steps) for steps in rounds]))


def without_times(report):
    return report | {"seconds": 0, "threads": 0, "rounds": [entry | {"seconds": 0} for entry in report["rounds"]]}


@pytest.fixture
def server(serve, site):
    return serve("--calibrations", site.folder)


@pytest.fixture
def wanted(site):
    return {"calibration": "calibration", "target": site.target, "report": True}


@pytest.mark.parametrize("case", ["stops", "max", "width", "never", "mismatch", "three slices"])
def test_acquire_gets_the_same_over_the_wire(site, server, case):
    options = {
        "max": ("--rule", "max", "--alpha", 0.1),
        "width": ("--task", "mean:40,38,5", "--target", "width:1000", "--interval", "ar"),
        "never": ("--target", "psnr:90"),
    }.get(case, ())
    scan = subject(site.modality, 100, slices=3) if case == "three slices" else site.patient
    if case == "mismatch":
        scan = scan.with_header("<measurementInformation><protocolName>other</protocolName></measurementInformation>")
    local, remote = site.acquire(scan, *options), site.acquire(scan, *options, "--connect", server.address)
    assert without_times(remote.report) == without_times(local.report)
    assert remote.text.splitlines()[:-2] == local.text.splitlines()[:-2]
    assert (remote.folder / "rounds.svg").read_text() == (local.folder / "rounds.svg").read_text()
    for number, files in local.files.items():
        assert (remote[number] == local[number]).all()
        for tag in ("ImageComments", "ImageType", "DerivationDescription", "ImagePositionPatient", "WindowWidth"):
            assert remote.files[number][-1][tag] == files[-1][tag]


def test_a_scanner_that_follows_the_feedback_stops_where_acquire_does(site, server, wanted):
    scan, local = with_slice_count(site.patient), site.acquire(site.patient)
    with Client(server.port) as client:
        client.send(opening(scan, feedback=True, **wanted))
        while (decision := client.until(1028).decisions[-1]).verdict == "continue":
            client.send(readouts(rows_of(scan, decision.rounds[0])))
        client.send(CLOSE)
        replies = client.until()
    first, *decisions = replies.decisions
    assert sorted(step for steps in first.rounds for step in steps) == list(range(first.total))
    assert [d.estimate for d in decisions] == pytest.approx([entry["estimate"] for entry in local.report["rounds"]])
    assert decisions[-1].bound == pytest.approx(local.report["certificate"]["bound"])
    assert np.isnan([d.bound for d in decisions[:-1]]).all()
    assert replies.series(2)[0].meta["ImageComments"] == [local.files[2][0].ImageComments]
    assert replies.series(2)[0].meta["conrecon_decision"] == ["stop"]
    if site.modality == "ct":
        assert first.positions == pytest.approx(scan.head["user_float"][np.concatenate(first.rounds), 0], abs=1e-5)


def test_a_stock_client_gets_decisions_in_attributes_and_a_late_stop_loses_nothing(site, server, recon):
    plan = [entry["steps"] for entry in site.acquire(site.patient, "--target", "psnr:90").report["rounds"]]
    local = site.acquire(site.patient).report["rounds"]
    replies = server.exchange(
        stream(with_slice_count(in_order(site.patient, plan)), calibration="calibration.json", target=site.target)
    )
    assert 1028 not in replies.ids
    rounds = [image.meta for image in replies.series(9)]
    assert len(rounds) == len(plan)
    for meta, entry in zip(rounds, local, strict=False):
        assert meta["conrecon_decision"] == [entry["decision"]]
        assert float(meta["conrecon_estimate"][0]) == pytest.approx(entry["estimate"])
        assert ("conrecon_bound" in meta) == (entry["bound"] is not None)
        assert [int(step) for step in meta.get("conrecon_next_steps", [])] == entry["next_steps"]
    assert rounds[-1]["conrecon_decision"] == ["complete"]
    assert "did not stop" in replies.series(1)[0].meta["conrecon_reason"][0]
    assert not replies.series(2)
    assert replies[1] == pytest.approx(recon(site.patient)[1], abs=0.5 if site.modality == "ct" else 1e-4)


def test_only_a_round_that_met_the_target_is_certified(site, server, wanted):
    local, scan = site.acquire(site.patient).report, with_slice_count(site.patient)
    plan = [entry["steps"] for entry in site.acquire(site.patient, "--target", "psnr:90").report["rounds"]]
    done = len(local["rounds"])

    def report(rounds, **changes):
        return server.exchange(stream(in_order(scan, rounds), **wanted | changes)).report

    overrun = report([*plan[:done], plan[done][:1]])
    assert overrun["certificate"] == local["certificate"]
    assert "1 readouts came after the certified round" in overrun["warnings"][-1]
    assert "did not meet the target" in report(plan[:2], target="psnr:90")["reason"]
    assert report(plan[:2], target="psnr:90", rule="max")["certificate"]["bound"] < 90
    assert "not those of the calibration" in report([plan[0][:-1], *plan[1:3]])["reason"]
    one_round = site.call("recon", acquired_part(scan, local["rounds"])).report["certificate"]
    assert report(plan[:done], target="")["certificate"] == one_round


@pytest.mark.parametrize("late", ["slice", "repeat"])
def test_readouts_that_come_after_their_rounds_decision_void_the_certificate(site, server, wanted, late):
    scan = with_slice_count(site.patient)
    with Client(server.port) as client:
        client.send(opening(scan, feedback=True, **wanted))
        sent = []
        while (decision := client.until(1028).decisions[-1]).verdict == "continue":
            sent += decision.rounds[0]
            client.send(readouts(rows_of(scan, decision.rounds[0])))
        more = rows_of(scan, sent)
        more["head"]["idx"]["slice"] = late == "slice"
        client.send(readouts(more) + CLOSE)
        replies = client.until()
    assert replies.report["certificate"] is None
    assert "after its decision" in replies.report["reason"]
    assert "Certified" not in replies.series(2)[0].meta["ImageComments"][0]


def test_no_decision_comes_before_a_round_is_known_to_be_whole(site, server, wanted):
    """The header states no slice count, so only a flag can end the round."""
    with Client(server.port) as client:
        client.send(opening(site.patient, feedback=True, roundEnds="flagged", **wanted))
        rows = rows_of(site.patient, client.until(1028).decisions[0].rounds[0][:-1])
        rows["head"]["flags"][-1] = ROUND_END
        client.send(readouts(rows))
        decision = client.until(1028).decisions[-1]
        assert (decision.round, decision.verdict) == (1, "continue")
        assert np.isnan(decision.estimate)


def test_a_scan_of_another_kind_is_acquired_in_full(site, server):
    other = mri_scan(1) if site.modality == "ct" else ct_scan(80)
    out = site.acquire(other, "--connect", server.address)
    assert out.report["certificate"] is None
    assert "does not match" in out.report["reason"]
    assert list(out.files) == [1]


def test_a_late_decision_means_continue(site, server):
    out = site.acquire(site.patient, "--connect", server.address, "--deadline", 0)
    assert (out.report["rounds"][-1]["decision"], out.report["certificate"]) == ("complete", None)


def test_a_lost_connection_means_continue(site, server, recon, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as relay:

        def pass_on_the_plan_and_hang_up():
            with relay.accept()[0] as scanner, Client(server.port) as upstream:
                while b'"pixels"' not in (setup := scanner.recv(1 << 16, socket.MSG_PEEK)):
                    pass
                upstream.send(setup)
                head = upstream.take(2 + 4 + len("conrecon_round") + 1 + 4)
                scanner.sendall(head + upstream.take(int.from_bytes(head[-4:], "little")))
                while len(scanner.recv(1 << 16, socket.MSG_PEEK)) == len(setup):
                    pass

        thread = threading.Thread(target=pass_on_the_plan_and_hang_up)
        thread.start()
        out = site.acquire(site.patient, "--connect", f"127.0.0.1:{relay.getsockname()[1]}")
        thread.join()
    assert "connection to the server was lost" in out.report["reason"]
    assert [entry["decision"] for entry in out.report["rounds"]][-2:] == ["continue", "complete"]
    assert (out[1] == recon(site.patient)[1]).all()


def test_the_servers_refusal_is_acquires(serve, tmp_path):
    scan = mri_scan(1).write(tmp_path / "scan.h5")
    process = run(
        "acquire",
        scan,
        "--calibration",
        "absent",
        "--target",
        "psnr:30",
        "--connect",
        serve().address,
        "-o",
        tmp_path / "out",
    )
    assert process.returncode == 1
    assert "no calibration 'absent'" in process.stderr
