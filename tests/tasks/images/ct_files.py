"""A small synthetic scan, and the ways in which people save one."""

from dataclasses import dataclass, replace

import numpy as np
import SimpleITK
from pydicom import Dataset
from pydicom.dataset import FileMetaDataset
from pydicom.uid import (
    CTImageStorage,
    ExplicitVRLittleEndian,
    RTStructureSetStorage,
    generate_uid,
)
from scipy.ndimage import gaussian_filter
from skimage.measure import find_contours

STUDY, SPACE = (generate_uid(entropy_srcs=[name]) for name in ("study", "space"))


@dataclass(frozen=True)
class Scan:
    """(z, y, x) voxels in LPS; spacing and origin are (x, y, z)."""

    voxels: np.ndarray
    spacing: tuple = (0.7, 0.8, 1.5)
    origin: tuple = (-11.3, 20.1, -140.0)

    def holding(self, voxels):
        return replace(self, voxels=voxels)

    def itk(self):
        image = SimpleITK.GetImageFromArray(self.voxels)
        image.SetSpacing(self.spacing)
        image.SetOrigin(self.origin)
        return image

    def save(self, path, orientation="LPS", compress=False):
        SimpleITK.WriteImage(SimpleITK.DICOMOrient(self.itk(), orientation), path, compress)
        return path


def nodule(seed=0, shape=(12, 27, 30)):
    """A scan, and a lopsided mask with a hole in it."""
    rng = np.random.default_rng(seed)
    voxels = 40 + 400 * gaussian_filter(rng.normal(size=shape), 0.8)
    z, y, x = np.indices(shape) - np.reshape(shape, (3, 1, 1, 1)) / 2
    inside = (z / 3.6) ** 2 + ((y + x / 3) / 6.5) ** 2 + ((x - z) / 8) ** 2 < 1
    inside[tuple(size // 2 for size in shape)] = False
    return Scan(voxels.astype(np.int16)), Scan(inside.astype(np.uint8))


def dataset(sop_class, modality, number=1):
    made = Dataset()
    made.file_meta = FileMetaDataset()
    made.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    made.SOPClassUID, made.SOPInstanceUID = sop_class, generate_uid()
    made.StudyInstanceUID, made.FrameOfReferenceUID = STUDY, SPACE
    made.SeriesInstanceUID = generate_uid(entropy_srcs=[modality, str(number)])
    made.Modality, made.SeriesNumber = modality, number
    made.PatientID, made.PatientName, made.StudyID = "synthetic", "synthetic^", "1"
    for blank in ("PatientBirthDate", "PatientSex", "StudyDate", "StudyTime", "AccessionNumber"):
        setattr(made, blank, "")
    return made


def slices(scan, number=1, description="neck", rescale=lambda z: (1, -1024)):
    made = []
    for z, plane in enumerate(scan.voxels):
        one = dataset(CTImageStorage, "CT", number)
        one.SeriesDescription, one.InstanceNumber = description, z + 1
        one.ImageType = ["ORIGINAL", "PRIMARY", "AXIAL"]
        one.ImagePositionPatient = [
            *scan.origin[:2],
            round(scan.origin[2] + z * scan.spacing[2], 5),
        ]
        one.ImageOrientationPatient = [1, 0, 0, 0, 1, 0]
        one.PixelSpacing, one.SliceThickness = [scan.spacing[1], scan.spacing[0]], scan.spacing[2]
        one.RescaleSlope, one.RescaleIntercept = slope, intercept = rescale(z)
        stored = np.rint((plane - intercept) / slope).astype(np.int16)
        one.set_pixel_data(stored, "MONOCHROME2", 16)
        made.append(one)
    return made


def save_dicom(datasets, folder):
    folder.mkdir(parents=True, exist_ok=True)
    for one in datasets:
        # Random UIDs, so the names are in no order.
        one.save_as(folder / one.SOPInstanceUID[-20:], enforce_file_format=True)
    return folder


def structure_set(masks):
    """An RTSTRUCT of `masks`, a `Scan` by name, outlined along the voxels' edges."""
    made = dataset(RTStructureSetStorage, "RTSTRUCT")
    made.StructureSetROISequence, made.ROIContourSequence = [], []
    for number, (name, mask) in enumerate(masks.items(), 1):
        roi, outline = Dataset(), Dataset()
        roi.ROINumber = outline.ReferencedROINumber = number
        roi.ROIName, roi.ReferencedFrameOfReferenceUID = name, SPACE
        outline.ContourSequence = []
        for z, plane in enumerate(mask.voxels):
            for y, x in (line[:-1].T - 1 for line in find_contours(np.pad(plane, 1), 0.5)):
                points = np.stack([x, y, np.full_like(x, z)], 1) * mask.spacing + mask.origin
                contour = Dataset()
                contour.ContourGeometricType = "CLOSED_PLANAR"
                contour.NumberOfContourPoints = len(points)
                contour.ContourData = points.round(3).ravel().tolist()
                outline.ContourSequence.append(contour)
        made.StructureSetROISequence.append(roi)
        made.ROIContourSequence.append(outline)
    return made


def segmentation(sources, labels, names, kind="BINARY"):
    """A SEG from highdicom, which leaves out empty frames."""
    import highdicom
    from pydicom.sr.coding import Code

    tissue = Code("85756007", "SCT", "Tissue")
    return highdicom.seg.Segmentation(
        sources,
        labels,
        kind,
        [
            highdicom.seg.SegmentDescription(number, name, tissue, tissue, "MANUAL")
            for number, name in enumerate(names, 1)
        ],
        series_instance_uid=generate_uid(),
        series_number=9,
        sop_instance_uid=generate_uid(),
        instance_number=1,
        manufacturer="synthetic",
        manufacturer_model_name="synthetic",
        software_versions="1",
        device_serial_number="1",
    )
