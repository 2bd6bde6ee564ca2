import itertools

import pytest

from tests.scans import ROOT, Output, Raw, run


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
