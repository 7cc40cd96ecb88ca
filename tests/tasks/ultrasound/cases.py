"""Cases on disk, from arrays and from synthetic scans."""

import numpy as np
import pydicom
from PIL import Image
from pydicom.uid import ExplicitVRLittleEndian, UltrasoundImageStorage, generate_uid

from thyroflow.tasks.core.extractor import Inputs
from thyroflow.tasks.synthetic.ultrasound import Phantom, render
from thyroflow.tasks.ultrasound.extractor import BOX, UltrasoundRadiomics


def case(folder, numbers=None, box=None, **pictures):
    """A picture is an array, which is saved as a PNG, or a path."""
    files = {}
    for column, picture in pictures.items():
        files[column] = picture
        if isinstance(picture, np.ndarray):
            files[column] = folder / f"{column}.png"
            Image.fromarray(picture).save(files[column], compress_level=0)
    return Inputs(files, {**(numbers or {}), **(dict(zip(BOX, box, strict=True)) if box else {})})


def measured(folder, image, mask=None, *, box=None, pixel_mm=0.1, **masks):
    masks |= {} if mask is None else {"mask": mask}
    inputs = case(folder, {"pixel_mm": pixel_mm}, box, image=image, **masks)
    return UltrasoundRadiomics().extract(inputs).values


def of_phantom(folder, pixel_mm=0.1, **traits):
    scan = render(Phantom(**traits), pixel_mm)
    masks = {"thyroid_mask": scan.gland, "muscle_mask": scan.muscle}
    return measured(folder, scan.grey, scan.nodule, pixel_mm=pixel_mm, **masks)


def region(corners, cm, cm_y=None, spatial_format=1):
    item = pydicom.Dataset()
    item.RegionLocationMinX0, item.RegionLocationMinY0 = corners[:2]
    item.RegionLocationMaxX1, item.RegionLocationMaxY1 = corners[2:]
    item.RegionSpatialFormat = spatial_format
    item.PhysicalUnitsXDirection = item.PhysicalUnitsYDirection = 3
    item.PhysicalDeltaX, item.PhysicalDeltaY = cm, cm_y or cm
    return item


def dicom(pixels, photometric="MONOCHROME2", regions=(), bits=8):
    dataset = pydicom.Dataset()
    dataset.file_meta = pydicom.dataset.FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    dataset.SOPClassUID, dataset.SOPInstanceUID = UltrasoundImageStorage, generate_uid()
    dataset.Modality = "US"
    dataset.set_pixel_data(pixels, photometric, bits)
    dataset.SequenceOfUltrasoundRegions = list(regions)
    return dataset


def saved(folder, dataset, name="scan.dcm"):
    dataset.save_as(folder / name, enforce_file_format=True)
    return folder / name
