"""What other programs make of our DICOM."""

import subprocess

import numpy as np
import SimpleITK


def assert_valid(out):
    for files in out.files.values():
        text = subprocess.run(["dciodvfy", files[0].filename], capture_output=True, text=True, errors="replace").stderr
        assert "Image" in text
        assert "Error" not in text, text


def read_in_itk(out, series):
    return SimpleITK.ReadImage(SimpleITK.ImageSeriesReader.GetGDCMSeriesFileNames(str(out.folder / f"series-{series}")))


def brightest_place(out, series):
    """The centroid of what is above half of the range, in the patient's coordinates."""
    image = read_in_itk(out, series)
    values = SimpleITK.GetArrayFromImage(image).astype(float)
    weights = np.maximum(values - (values.max() + np.median(values)) / 2, 0)
    index = [(axis * weights).sum() / weights.sum() for axis in np.indices(values.shape)]
    return image.TransformContinuousIndexToPhysicalPoint(index[::-1])
