import fcntl
import itertools
import pickle

import pytest

from tests.scans import ROOT, Output, Raw, run
from tests.sites import Site
from tests.wire import Server


@pytest.fixture
def attempt(tmp_path):
    """Runs recon on a Raw or a path, into a new folder. Gives the process and that folder."""
    numbers = itertools.count()

    def attempt(scan, *options, **process_options):
        folder = tmp_path / f"out-{next(numbers)}"
        path = scan.write(folder.with_suffix(".h5")) if isinstance(scan, Raw) else scan
        return run("recon", path, "-o", folder, *options, **process_options), folder

    return attempt


@pytest.fixture
def recon(attempt):
    def recon(*arguments, **options):
        process, folder = attempt(*arguments, **options)
        assert process.returncode == 0, process.stderr
        return Output(folder)

    return recon


@pytest.fixture
def refusal(attempt):
    """The message of a recon that must exit with 1 and leave nothing."""

    def refusal(*arguments, **options):
        process, folder = attempt(*arguments, **options)
        assert process.returncode == 1, process.stderr
        assert not list(folder.rglob("*"))
        return process.stderr

    return refusal


@pytest.fixture
def shared():
    folder = ROOT.parent / "shared"
    if not (folder / "data").is_dir():
        pytest.skip("the data folder ../shared is absent")
    return folder


@pytest.fixture(scope="session")
def sites(tmp_path_factory, worker_id):
    """Made once, and shared between pytest's processes, which start on different ones."""
    root, found = tmp_path_factory.getbasetemp(), {}
    for modality in ("ct", "mri")[:: 1 if worker_id == "gw0" else -1]:
        (folder := (root if worker_id == "master" else root.parent) / f"site-{modality}").mkdir(exist_ok=True)
        with (folder / "site.pickle").open("ab+") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            if not file.seek(0, 2):
                pickle.dump(Site(folder, modality), file)
            file.seek(0)
            found[modality] = pickle.load(file)
    return found


@pytest.fixture(params=[pytest.param("ct", marks=pytest.mark.release_only), "mri"])
def site(request, sites):
    return sites[request.param]


@pytest.fixture
def serve(tmp_path):
    """Starts servers, which must then end cleanly unless the test killed them."""
    servers = []

    def serve(*options, **process_options):
        servers.append(Server(tmp_path / f"server-{len(servers)}.log", *options, **process_options))
        return servers[-1]

    yield serve
    assert [server.log() for server in servers if server.stop() not in (0, -9)] == []
