"""Clients that fail, stall or vanish; limits; a full disk; shutdown and kill."""

import os
import resource
import socket
import struct
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.scans import Output, Raw, ct_scan, mri_scan, run
from tests.wire import CLOSE, Client, opening, readouts, stream, text, wait_for, with_slice_flags

PATIENT = "<subjectInformation><patientName>Vlastimila^Q</patientName><patientID>ZX81</patientID></subjectInformation>"


@pytest.mark.reported("gadgetron/gadgetron#785")
def test_an_early_failure_reaches_a_client_that_has_much_left_to_send(serve, tmp_path):
    server, scan = serve("-o", tmp_path / "out"), mri_scan(1, (256, 64), slices=16)
    scan.rows["data"][3][0] = np.nan
    assert "row 3: its samples hold NaN" in server.exchange(stream(scan)).error
    (kept,) = (tmp_path / "out/unfinished").glob("*.mrd")
    assert kept.read_bytes() == stream(scan, b"")
    assert "row 3" in kept.with_suffix(".txt").read_text()
    assert "row 3" in serve().exchange(stream(scan)).error
    assert server.exchange(stream(mri_scan(1))).images


def test_a_scan_that_is_cut_off_can_be_reconstructed_later(serve, recon, tmp_path):
    server, scan = serve("-o", tmp_path / "out"), mri_scan(slices=2)
    first = Raw(scan.xml, scan.rows[: len(scan.rows) // 2])
    with Client(server.port) as client:
        client.send(opening(scan) + readouts(first.rows) + readouts(scan.rows[-1:])[:500])
    wait_for(lambda: "status=cut-off" in server.log())
    assert "raw=kept" in server.log()
    later = recon(next((tmp_path / "out/unfinished").glob("*.mrd")))
    assert (later[2] == recon(first)[2]).all()
    assert "cut off" in later.report["warnings"][0]


def test_each_limit_is_named(serve):
    server, scan = serve("--max-memory", 64), mri_scan()
    huge, compressed = scan.rows[:1].copy(), scan.rows[:1].copy()
    huge["head"]["number_of_samples"] = huge["head"]["active_channels"] = 65535
    compressed["head"]["flags"] = 1 << 52
    entities = '<!DOCTYPE x [<!ENTITY a SYSTEM "absent.txt">]><ismrmrdHeader>&a;</ismrmrdHeader>'
    for content, cause in [
        (struct.pack("<HI", 3, 2**32 - 1), "limit is 16 MiB"),
        (opening(scan) + readouts(huge), "limit is 256 MiB"),
        (struct.pack("<4H2Q", 1030, 8, 0, 2, 2**63, 2**63), "limit is 256 MiB"),
        (opening(scan) + readouts(compressed), "compressed readouts"),
        (text(3, entities) + CLOSE, "DOCTYPE"),
        (text(3, "<a>" * 5000 + "</a>" * 5000) + CLOSE, "depth"),
        (text(3, "<a " + " ".join(f"b{i}='>'" for i in range(10**5)) + "/>") + CLOSE, "256 attributes"),
        (opening(scan) + text(5, '{"a":' * 10**5) + CLOSE, "depth"),
        (stream(ct_scan().edit("<x>64</x><y>64</y>", "<x>4096</x><y>4096</y>")), "memory"),
        (stream(ct_scan().edit("<x>64</x><y>64</y>", "<x>512</x><y>512</y>")), "memory"),
        (text(5, "hello") * 100 + CLOSE, "messages came before the scan"),
        (b"GET / HTTP/1.1\r\n\r\n", "not one of MRD v1"),
        (readouts(scan.rows) + CLOSE, "before the header"),
        (opening(scan) + stream(scan), "second header"),
        (opening(scan) + CLOSE, "no readouts"),
        (opening(scan) + struct.pack("<3H12x3H12xH162xQ", 1022, 1, 1, 1, 1, 1, 1, 3) + b"<a>.." + CLOSE, "only images"),
    ]:
        assert cause in server.exchange(content).error
    assert len(server.exchange(stream(scan)).images) == 3


def test_a_stalled_client_costs_only_its_own_scan(serve):
    server, scan = serve("--idle", 1), mri_scan(1)
    many = with_slice_flags(mri_scan(1, (256, 256), coils=1, slices=40))
    with Client(server.port) as silent, Client(server.port) as halfway, Client(server.port) as deaf:
        halfway.send(stream(scan)[:5000])
        deaf.send(stream(many))
        assert server.exchange(stream(scan)).images
        assert "nothing came for 1 s" in halfway.until().error
        assert silent.until().ids == [4]
        wait_for(lambda: server.log().count("scan=") == 3)


def test_a_full_server_says_so(serve):
    server, scan = serve("--max-connections", 1), mri_scan(1)
    with Client(server.port) as first:
        first.send(opening(scan))
        assert "limit of 1 connections" in server.exchange(stream(scan)).error
        assert run("health", server.address).returncode == 1
        first.send(readouts(scan.rows) + CLOSE)
        assert first.until().images
    wait_for(lambda: run("health", server.address).returncode == 0)


def test_intact_scans_are_right_among_broken_ones(serve, tmp_path):
    server = serve("-o", tmp_path / "out")
    streams = [stream(with_slice_flags(scan)) for scan in (mri_scan(slices=2), ct_scan(), mri_scan(1, slices=3))]
    expected, descriptors = [server.exchange(content) for content in streams], f"/proc/{server.process.pid}/fd"

    def play(seed):
        rng, content = np.random.default_rng(seed), bytearray(streams[seed % 3])
        if seed % 4:
            replies = server.exchange(content)
            return all((replies[n] == expected[seed % 3][n]).all() for n in (1, 2, 3)) and replies.written
        for place in rng.integers(0, 4000, 3):
            content[place] = rng.integers(256)
        with Client(server.port) as client:
            client.send(content[: rng.integers(len(content))])
            client.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        return True

    before = len(os.listdir(descriptors))
    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(play, range(32)))
    wait_for(lambda: len(os.listdir(descriptors)) <= before)


def test_the_log_has_a_line_a_scan_and_no_patient(serve, tmp_path):
    server, scan = serve("-o", tmp_path / "out"), mri_scan(1).with_header(PATIENT)
    name = server.exchange(stream(scan)).written
    for broken in (
        scan.edit("Vlastimila^Q", "A&Vlastimila;"),
        scan.edit("cartesian", "Vlastimila"),
        scan.edit("^Q", "<ZX81"),
    ):
        assert server.exchange(stream(broken)).error
    assert server.exchange(stream(scan, calibration="Vlastimila\nscan=forged")).error
    lines = wait_for(lambda: server.log().count("\n") >= 5 and server.log().splitlines())
    assert len(lines) == 5
    assert f"scan={name} status=done modality=mri matrix=64x64 slices=1 readouts=64 method=direct" in lines[0]
    assert all(key in lines[0] for key in ("first_image_s=", "receive_s=", "finish_s="))
    assert "Vlastimila" not in server.log() + name
    assert "ZX81" not in server.log() + name


@pytest.mark.reported("SyneRBI/SIRF#481")
def test_when_the_output_cannot_be_written_the_client_hears_why(serve, tmp_path):
    server, scan = serve("-o", tmp_path / "out"), mri_scan()
    limits = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (6000, limits[1]))
    replies = server.exchange(stream(scan))
    assert (len(replies.images), replies.written) == (3, None)
    assert "cannot write series 1" in replies.error
    assert not list((tmp_path / "out").rglob("*.dcm"))
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, limits)
    assert server.exchange(stream(scan)).written
    (tmp_path / "file").touch()
    assert "cannot write to the output folder" in run("serve", "--port", 0, "-o", tmp_path / "file/out").stderr


def test_shutdown_finishes_the_scan_in_flight(serve, tmp_path):
    server, scan = serve("-o", tmp_path / "out"), with_slice_flags(mri_scan(slices=2))
    half = len(scan.rows) // 2
    with Client(server.port) as idle, Client(server.port) as client:
        client.send(opening(scan) + readouts(scan.rows[:half]))
        client.until(1022)
        server.process.terminate()
        assert idle.until().ids == [4]
        with pytest.raises(ConnectionRefusedError):
            Client(server.port)
        client.send(readouts(scan.rows[half:]) + CLOSE)
        assert Output(tmp_path / "out" / client.until().written)[2].shape == (2, 64, 64)
    assert server.process.wait(60) == 0


def test_a_restart_keeps_what_a_killed_server_had_and_spares_a_living_one(serve, recon, tmp_path):
    out, scan = tmp_path / "out", with_slice_flags(mri_scan())
    killed, living = serve("-o", out), serve("-o", out)
    with Client(killed.port) as first, Client(living.port) as second:
        for client in (first, second):
            client.send(opening(scan) + readouts(scan.rows))
            client.until(1022)
        killed.kill()
        (out / ".conrecon-abcdef/series-1").mkdir(parents=True)
        assert serve("-o", out).exchange(CLOSE).ids == [4]
        (kept,) = (out / "unfinished").glob("*.mrd")
        second.send(CLOSE)
        written = Output(out / second.until().written)
    assert (recon(kept)[2] == written[2]).all()
    assert not list(out.glob(".conrecon-*"))
