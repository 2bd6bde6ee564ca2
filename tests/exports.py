"""DICOM as a PACS exports it, written with pydicom."""

import numpy as np
import pydicom
from pydicom.dataset import Dataset
from pydicom.uid import generate_uid

from tests.scans import ct_truth


def example(name):
    return pydicom.data.get_testdata_file(name, download=False)


def write_series(folder, number, heights, values=None, **tags):
    """Its files have no extension, and names out of order. Gives the UID at each height."""
    folder.mkdir(parents=True, exist_ok=True)
    series, uids = generate_uid(), {}
    for index, height in enumerate(heights):
        file = pydicom.dcmread(example("CT_small.dcm"))
        pixels = (ct_truth() if values is None else values) + height
        file.set_pixel_data(np.int16(pixels + 1024), "MONOCHROME2", 16)
        file.SeriesInstanceUID, file.SeriesNumber, file.InstanceNumber = series, number, index
        file.ImagePositionPatient, file.PixelSpacing = [0, 0, height], [2, 2]
        file.update(tags)
        uids[height] = file.SOPInstanceUID
        file.save_as(folder / f"IM{file.SOPInstanceUID[-9:]}")
    return uids


def item(**tags):
    dataset = Dataset()
    dataset.update(tags)
    return dataset


def write_enhanced(path, heights, slopes):
    file = pydicom.dcmread(example("CT_small.dcm"))
    for name in ("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing", "RescaleSlope", "RescaleIntercept"):
        delattr(file, name)
    file.SOPClassUID = file.file_meta.MediaStorageSOPClassUID = pydicom.uid.EnhancedCTImageStorage
    file.set_pixel_data(np.int16([ct_truth() + height + 1024 for height in heights]), "MONOCHROME2", 16)
    file.SharedFunctionalGroupsSequence = [
        item(
            PlaneOrientationSequence=[item(ImageOrientationPatient=[1, 0, 0, 0, 1, 0])],
            PixelMeasuresSequence=[item(PixelSpacing=[2, 2], SliceThickness=3)],
        )
    ]
    file.PerFrameFunctionalGroupsSequence = [
        item(
            PlanePositionSequence=[item(ImagePositionPatient=[0, 0, height])],
            PixelValueTransformationSequence=[item(RescaleSlope=slope, RescaleIntercept=-1024, RescaleType="HU")],
        )
        for height, slope in zip(heights, slopes, strict=True)
    ]
    file.save_as(path)
    return path
