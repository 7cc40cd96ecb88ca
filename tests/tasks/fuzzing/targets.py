"""Each entry point to our parsers. A target writes sound files, and yields how to read each.

Every file in the folder of the path that it yields may be spoilt.
"""

from contextlib import closing

import h5py
import numpy as np
import SimpleITK
import tifffile
from PIL import Image
from pydicom import uid

from tests.tasks.images import annotation_files, ct_files
from tests.tasks.slides import writers
from tests.tasks.ultrasound import cases
from thyroflow.tasks.images import masks, scans, ultrasound_files, ultrasound_masks
from thyroflow.tasks.images.ultrasound import Scan
from thyroflow.tasks.patches import tomogram
from thyroflow.tasks.slides import formats
from thyroflow.tasks.slides.box import Box
from thyroflow.tasks.slides.scale import Scale
from thyroflow.tasks.slides.slide import open_slide

IMAGE, MASK = ct_files.nodule(shape=(4, 15, 18))
RGB = np.tile(np.arange(100, 240, dtype=np.uint8)[:, None], (24, 1, 3))
GREY = RGB[..., 0]


def ct(new):
    """NIfTI, NRRD and MetaImage headers, Slicer's segments, DICOM series, SEG and RTSTRUCT."""
    image = scans.read_scan(IMAGE.save(new("image.nii")))

    def scan(path):
        scans.companions(path)
        scans.read_scan(path, modality="CT").voxels()

    def mask(path):
        masks.read_mask(path, image, 1)

    for name in ("a.nii", "a.hdr", "a.nrrd", "a.nhdr", "a.mha", "a.mhd"):
        yield scan, IMAGE.save(new(name))
    yield scan, IMAGE.save(new("a.mha"), compress=True)
    yield mask, MASK.save(new("a.nii"))
    layered = SimpleITK.Compose(MASK.itk(), MASK.itk())
    for key, value in {"0_ID": "a", "1_ID": "b", "1_Layer": "1", "1_LabelValue": "2"}.items():
        layered.SetMetaData(f"Segment{key}", value)
    SimpleITK.WriteImage(layered, path := new("a.seg.nrrd"))
    yield mask, path
    for syntax in (None, uid.RLELossless):
        series = ct_files.slices(IMAGE.holding(IMAGE.voxels[:3]))
        for one in series:
            one.RescaleType = "HU"
            one.add_new("PixelPaddingValue", "SS", -2000)
            if syntax:
                one.compress(syntax)
        yield scan, ct_files.save_dicom(series, new("series"))
    drawn = [ct_files.structure_set({"a": MASK}) for _ in range(2)]
    drawn[0].ManufacturerModelName = "rt-utils"
    for kind in ("BINARY", "LABELMAP"):
        drawn.append(ct_files.segmentation(ct_files.slices(IMAGE), MASK.voxels, ["a"], kind))
    for dataset in drawn:
        yield mask, cases.saved(new(""), dataset)


def ultrasound(new):
    """Ultrasound DICOM, pictures, one-slice volumes, and labelme, CVAT and Pascal VOC files."""
    drawn = np.zeros(GREY.shape, bool)
    drawn[5:15, 20:50] = True

    def scan(path):
        ultrasound_files.read_scan(path, 1).pixel_mm_at(9, 9)

    def outline(path):
        ultrasound_masks.read_outline(path, Scan("a.png", RGB, path=path.with_name("a.png")))

    deep = cases.dicom(GREY.astype("u2") * 16, bits=16)
    deep.WindowCenter, deep.WindowWidth, deep.PixelSpacing = 2048, 4096, [0.1, 0.2]
    loop = cases.dicom(np.stack([GREY] * 2), regions=[cases.region((0, 0, 99, 20), 0.01)])
    loop.PixelAspectRatio = [1, 1]
    for dataset in (
        deep,
        loop,
        writers.one_frame(RGB, "JPEG"),
        writers.one_frame(RGB, "JPEG 2000"),
    ):
        yield scan, cases.saved(new(""), dataset)
    for name in ("a.png", "a.jpg", "a.tif"):
        Image.fromarray(RGB).save(path := new(name))
        yield scan, path
    yield scan, writers.imagej(new("a.tif"), RGB, 100, (2, 1, 0))
    for name in ("a.nii", "a.nrrd"):
        SimpleITK.WriteImage(SimpleITK.GetImageFromArray(GREY), path := new(name))
        yield scan, path
    for name in ("a.mha", "a.tif", "a.png"):
        SimpleITK.WriteImage(SimpleITK.GetImageFromArray(drawn.astype("u2")), path := new(name))
        yield outline, path
    corners = [[20, 5], [49, 14]]
    shapes = [("a", kind, corners) for kind in ("rectangle", "circle")]
    shapes += [("a", "polygon", [*corners, [9, 20]]), ("a", "mask", corners, drawn[5:15, 20:50])]
    yield outline, annotation_files.labelme(new("a.json"), GREY.shape, *shapes)
    elements = annotation_files.cvat_mask(drawn) + (
        '<polygon label="nodule" points="1,2;30,4;9,20"/><ellipse label="nodule" cx="9" cy="9" '
        'rx="5" ry="4" rotation="9"/><box label="nodule" xtl="1" ytl="2" xbr="30" ybr="20"/>'
    )
    images = {"a.png": elements, "b/c.png": ""}
    yield outline, annotation_files.cvat(new("a.xml"), GREY.shape, images)
    yield outline, annotation_files.voc(new("a.xml"), GREY.shape, ("a", (1, 2, 30, 20)))


def slides(new):
    """TIFF, SVS, OME and ImageJ layouts, DICOM slides, JPEG markers, and tomograms."""

    def slide(path):
        for picture in formats.pictures_in(path):
            formats.companions_of(picture)
            with open_slide(picture, Scale(default=0.3), 0.3) as opened:
                opened.read(Box(0, 0, 130, 20))

    def field(path):
        with closing(tomogram.read_projection(path)):
            pass

    planes = [RGB] * 2
    yield slide, writers.svs(new("a.svs"), RGB, 0.25)
    yield slide, writers.tiled_tiff(new("a.tif"), RGB, 0.25, iccprofile=writers.swapped_profile())
    yield slide, writers.focal_svs(new("a.svs"), planes, 0.25, depth=True)
    yield slide, writers.ome_tiff(new("a.ome.tif"), np.moveaxis(RGB, 2, 0), 0.25, "CYX")
    yield slide, writers.imagej(new("a.tif"), RGB.astype("u2"), 0.25, (0, 1, 2))
    for described_in in (None, "a.companion.ome"):
        yield slide, writers.ome_set(new("set"), [planes], 0.25, described_in) / "0-0.ome.tif"
    for layout, frames in zip(writers.LAYOUTS, 3 * ("JPEG", "JPEG 2000"), strict=True):
        yield slide, writers.dicom_level(new("slide"), planes, 0.25, layout, frames)[0].parent
    yield slide, writers.dicom_level(new("slide"), [RGB], 0.25, "sparse", "uncompressed")[0]
    stack = np.stack([GREY.astype("u2") + 13_300] * 3)
    for options in ({"ome": True}, {"imagej": True}):
        tifffile.imwrite(path := new("a.tif"), stack, metadata={"axes": "ZYX"}, **options)
        yield field, path
    with h5py.File(path := new("a.tcf"), "w") as file:
        file["Data/3D/000000"] = stack
        file["Data/3D"].attrs.update(ResolutionX=[0.1], ResolutionY=[0.1])
    yield field, path


TARGETS = {target.__name__: target for target in (ct, ultrasound, slides)}
