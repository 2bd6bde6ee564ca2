"""conrecon serve: its images, its dialects and its configuration."""

import json
import socket
import struct

import ismrmrd
import numpy as np
import pytest

from tests import wire
from tests.scans import NOISE, Output, Raw, ct_scan, mri_scan, run
from tests.wire import CLOSE, Client, opening, readouts, stream, text, wait_for, with_parameters, with_slice_flags

MIXING = np.eye(6) + 0.3j * np.roll(np.eye(6), 1, 0)
SCANS = {
    "ct": lambda: ct_scan(slices=3),
    "mri": lambda: mri_scan(slices=5, mixing=MIXING),
    "flagged mri": lambda: with_slice_flags(mri_scan(slices=3, mixing=MIXING)),
    "full ct": lambda: with_slice_flags(ct_scan(71, slices=11)),
    "full mri": lambda: with_slice_flags(mri_scan(1, (48, 40), encoded=(96, 40), slices=2)),
}


def assert_same_pixels(replies, out):
    """DICOM holds the floats, rounded."""
    assert {image.head.image_series_index for image in replies.images} - {9} == set(out.files)
    for number, files in out.files.items():
        assert np.abs(replies[number] - out[number]).max() <= 0.5001 * float(files[0].RescaleSlope)


@pytest.mark.parametrize("name", SCANS)
@pytest.mark.reported("gadgetron/gadgetron#870", "gadgetron/gadgetron#1157")
def test_file_pipe_and_tcp_give_identical_pixels(recon, serve, tmp_path, name):
    scan = SCANS[name]()
    expected, server = recon(scan), serve("-o", tmp_path / "served")
    replies = server.exchange(stream(scan))
    order = [image.head.image_series_index for image in replies.images]
    assert order == sorted(order)
    assert len(order) == sum(map(len, expected.files.values()))
    assert_same_pixels(replies, expected)
    (tmp_path / "scan.mrd").write_bytes(stream(scan, b""))
    with (tmp_path / "scan.mrd").open("rb") as pipe:
        others = [recon("-", stdin=pipe), recon(tmp_path / "scan.mrd"), Output(tmp_path / "served" / replies.written)]
    for other in others:
        assert [other[n].tolist() for n in other.files] == [expected[n].tolist() for n in expected.files]
    assert not list((tmp_path / "served/unfinished").iterdir())


def test_a_broken_stream_on_standard_input_is_no_success(refusal, tmp_path):
    scan, path = mri_scan(), tmp_path / "input"
    for content, cause in [
        (stream(scan)[:-2], "ended before its close"),
        (readouts(scan.rows), "before the header"),
        (CLOSE, "no header"),
        (scan.write(tmp_path / "scan.h5").read_bytes(), "give its path"),
    ]:
        path.write_bytes(content)
        with path.open("rb") as pipe:
            assert cause in refusal("-", stdin=pipe)


def test_a_slice_comes_back_before_the_next_is_sent(serve, recon):
    scan = SCANS["flagged mri"]()
    with Client(serve().port) as client:
        client.send(opening(scan))
        for number in range(3):
            client.send(readouts(scan.rows[scan.head["idx"]["slice"] == number]))
            image = client.until(1022).images[-1]
            assert (image.head.image_series_index, image.head.slice) == (1, number)
        client.send(CLOSE)
        assert_same_pixels(client.until(), recon(scan))
    assert len(client.replies.images) == 9


@pytest.mark.parametrize("late", ["lines", "noise"])
def test_an_image_sent_too_soon_is_sent_again(serve, recon, late):
    scan = with_slice_flags(mri_scan(mixing=MIXING))
    is_late = scan.head["flags"] == NOISE if late == "noise" else scan.head["idx"]["kspace_encode_step_1"] == 8
    with Client(serve().port) as client:
        client.send(opening(scan) + readouts(scan.rows[~is_late]))
        client.until(1022)
        client.send(readouts(scan.rows[is_late]) + CLOSE)
        assert_same_pixels(client.until(), recon(scan))


def test_shuffled_readouts_and_averages_give_each_image_once(serve, recon):
    server, scan = serve(), with_slice_flags(mri_scan(slices=2))
    shuffled = Raw(scan.xml, np.random.default_rng(0).permutation(scan.rows))
    twice = Raw(scan.xml, np.concatenate([scan.rows, scan.map_samples(lambda x: 0.9 * x).rows]))
    twice = twice.edit(
        "<encodingLimits>", "<encodingLimits><average><minimum>0</minimum><maximum>1</maximum></average>"
    )
    twice.head["idx"]["average"][len(scan.rows) :] = 1
    for case in (shuffled, twice):
        with Client(server.port) as client:
            client.send(opening(case, method="direct"))
            for row in case.rows:
                client.send(readouts([row]) + struct.pack("<H3Q", 6, 0, 0, 0))
                client.until(7)
            client.send(CLOSE)
            assert len(client.until().images) == 2
        assert_same_pixels(client.replies, recon(case, "--method", "direct"))


def test_images_have_the_geometry_and_the_attributes_that_scanners_expect(serve):
    scan = mri_scan(matrix=(64, 48), pixel=(2, 3))
    scan.head["read_dir"], scan.head["phase_dir"], scan.head["slice_dir"] = (0, 0.6, 0.8), (1, 0, 0), (0, -0.8, 0.6)
    scan.head["position"], scan.head["idx"]["slice"], scan.head["measurement_uid"] = (7, -8, 9), 4, 77
    direct, learned, spread = serve().exchange(stream(scan)).images
    head = learned.head
    assert (head.slice, head.image_index, head.measurement_uid, head.image_type, head.channels) == (4, 5, 77, 1, 1)
    assert (head.matrix_size[:], head.field_of_view[:], head.position[:]) == ([64, 48, 1], [128, 144, 5], [7, -8, 9])
    assert head.slice_dir[:] == pytest.approx([0, -0.8, 0.6])
    assert [float(x) for x in learned.meta["ImageRowDir"] + learned.meta["ImageColumnDir"]] == pytest.approx(
        [0, 0.6, 0.8, 1, 0, 0]
    )
    assert (direct.meta["DataRole"], spread.meta["DataRole"]) == (["Image"], ["Image", "Quantitative"])
    assert ("ImageType" in direct.meta, learned.meta["ImageType"]) == (False, ["LEARNED"])
    assert "Learned reconstruction. For research use only" in learned.meta["ImageComments"][0]
    assert direct.meta["Keep_image_geometry"] == ["1"]


@pytest.mark.parametrize("make", [ct_scan, mri_scan])
@pytest.mark.reported("neurodesk/neurocontainers#3105")
def test_a_siemens_scanner_gets_integers_whose_rescale_and_window_agree(serve, make):
    server, scan = serve(), with_slice_flags(make(slices=2))
    if make is mri_scan:  # small units, and a later slice that outshines the first
        for row in scan.rows:
            row["data"] = row["data"] * np.float32(1e-4 if row["head"]["idx"]["slice"] else 1e-5)
    floats = server.exchange(stream(scan))
    vendor = "<acquisitionSystemInformation><systemVendor>SIEMENS</systemVendor></acquisitionSystemInformation>"
    integers = server.exchange(stream(scan.with_header(vendor)))
    for image in integers.images:
        exact, shown = (
            floats[image.head.image_series_index][image.head.slice],
            image.stored * image.number("RescaleSlope"),
        )
        assert image.stored.dtype == np.int16
        assert image.stored.max() < 4096
        assert np.abs(image.pixels - exact).max() <= 0.501 * image.number("RescaleSlope") / image.number(
            "conrecon_gain"
        )
        centre, width = (int(image.meta[name][0]) for name in ("WindowCenter", "WindowWidth"))
        assert np.clip((shown - centre) / width + 0.5, 0, 1).std() > 0.1


def test_the_config_the_header_and_the_json_choose_the_method(serve):
    server, scan = serve(), mri_scan()

    def second_series(content):
        replies = server.exchange(content)
        assert not replies.error
        return [image.meta["SeriesDescription"][0].split()[0] for image in replies.series(2)]

    assert second_series(stream(scan, wire.config_name("invertcontrast"))) == ["Learned"]
    assert second_series(stream(scan, wire.config_name("../../lib.so"))) == ["Learned"]
    assert second_series(stream(scan, wire.config_name("direct"))) == []
    assert second_series(stream(scan, text(2, '{"method": "tv"}\0'))) == ["Total"]
    assert second_series(stream(with_parameters(scan, method="tv"), wire.config_name("direct"))) == ["Total"]
    assert second_series(stream(with_parameters(scan, method="tv"), method="direct", target="")) == []
    assert second_series(
        opening(scan)
        + text(5, '\ufeff\r\n{"parameters": {"config": "direct", "customconfig": "tv"}}\0')
        + readouts(scan.rows)
        + CLOSE
    ) == ["Total"]
    # The sequence's own parameters are not ours.
    assert second_series(stream(with_parameters(scan, method="FLASH", alpha=15, steps=400, config="tv"))) == ["Total"]
    assert len(server.exchange(stream(with_parameters(scan, conrecon_samples=0))).images) == 2
    assert len(server.exchange(stream(scan, samples="0", guidance=0.9, feedback="False")).images) == 2
    assert "'traget' is unknown" in server.exchange(stream(scan, traget="psnr:30")).texts[0]


def test_a_client_cannot_choose_a_path_or_a_library(serve, tmp_path):
    (tmp_path / "own").mkdir()
    (tmp_path / "outside.json").write_text("{}")
    server, scan = serve("--calibrations", tmp_path / "own"), mri_scan()
    for parameters, cause in [
        ({"calibration": "../outside"}, "not by a path"),
        ({"calibration": str(tmp_path / "outside.json")}, "not by a path"),
        ({"calibration": "outside"}, "no calibration 'outside'"),
        ({"task": "callback:task.so"}, "only the tasks"),
        ({"task": ["mean:1,1,1", "classifier:a.onnx"]}, "only the tasks"),
        ({"method": "magic"}, "one of direct, tv, cosign"),
        ({"target": "psnr:30"}, "needs a calibration"),
        ({"steps": 31}, "has only"),
    ]:
        replies = server.exchange(stream(scan, **parameters))
        assert cause in replies.error
        assert not replies.images
    assert "not well formed" in server.exchange(opening(scan) + text(5, '{"method": tv}') + CLOSE).error


def test_the_ismrmrd_packages_stream_code(serve, recon):
    scan = mri_scan(slices=2)
    header = scan.with_header(
        "<experimentalConditions><H1resonanceFrequency_Hz>63500000</H1resonanceFrequency_Hz></experimentalConditions>"
    )
    with socket.create_connection(("127.0.0.1", serve().port)) as connection, connection.makefile("rwb") as file:
        with ismrmrd.ProtocolSerializer(file) as writer:
            writer.serialize(ismrmrd.xsd.CreateFromDocument(header.xml))
            writer.serialize(ismrmrd.Waveform.from_array(np.ones((3, 7), np.uint32)))
            writer.serialize(np.ones((2, 3, 4), np.complex64))
            writer.serialize(ismrmrd.Image.from_array(np.ones((5, 5), np.uint16), transpose=False))
            writer.serialize("a log line")
            for row in scan.rows:
                writer.serialize(ismrmrd.Acquisition.from_bytes(readouts([row])[2:]))
        images = [item for item in ismrmrd.ProtocolDeserializer(file).deserialize() if isinstance(item, ismrmrd.Image)]
    assert [image.image_series_index for image in images] == [1, 1, 2, 2, 3, 3]
    assert np.abs(images[3].data[0, 0] - recon(scan)[2][1]).max() < 1e-4
    assert images[3].meta["DataRole"] == "Image"


def test_gadgetrons_client_gets_a_close_for_its_noise_query_and_an_answer_to_others(serve):
    server = serve()
    query = '<?xml version="1.0"?>\n<gadgetronStreamConfiguration><gadget/></gadgetronStreamConfiguration>'
    assert server.exchange(text(2, query) + CLOSE).ids == [4]
    assert server.exchange(struct.pack("<H3Q", 6, 0, 9, 4) + b"info" + CLOSE).texts[0].startswith("conrecon ")
    noise = mri_scan(mixing=MIXING)
    assert not server.exchange(stream(Raw(noise.xml, noise.rows[:40]))).error
    chain = text(2, "<configuration><version>2</version><stream/></configuration>")
    assert server.exchange(chain + text(3, "Dummy XML header") + CLOSE).ids == [5, 4]
    assert wait_for(lambda: server.log().count("scan=") == 2)


@pytest.mark.parametrize(
    "content",
    [
        "",
        "<configuration><method>tv</method></configuration>",
        '<configuration><property name="method" value="tv"/></configuration>',
    ],
)
def test_gadgetrons_external_node_gets_no_text_and_errors_as_message_8(serve, tmp_path, content):
    server, config = serve("-o", tmp_path / "out"), text(2, '<?xml version="1.0"?>\n' + content)
    scan = with_parameters(mri_scan(), BitsStored=12, alpha=15)
    scan.head["read_dir"] = scan.head["phase_dir"] = 0  # gives a warning
    replies = server.exchange(stream(scan, config))
    assert replies.ids == [1022] * (2 if content else 3) + [4]
    assert replies.images[0].stored.dtype == np.float32
    replies = server.exchange(opening(scan, config) + struct.pack("<H", 1050))
    assert replies.ids == [8, 4]
    assert "before any gadget that accumulates" in replies.error


def test_health_and_a_port_in_use(serve):
    server = serve()
    assert json.loads(run("health", server.address).stdout)["status"] == "ok"
    assert "cannot listen on" in run("serve", "--port", server.port).stderr
    assert server.stop() == 0
    assert run("health", server.address).returncode == 1
    assert "scan=" not in server.log()
