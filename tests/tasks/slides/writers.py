"""Writes one picture in the formats that scanners use."""

import io
import struct

import imagecodecs
import numpy as np
import pydicom
import tifffile
from PIL import Image, ImageCms
from pydicom import uid
from pydicom.encaps import encapsulate
from pydicom.uid import JPEGBaseline8Bit, VLWholeSlideMicroscopyImageStorage, generate_uid

TILE = 128


def reduced(pixels, factor):
    return np.asarray(Image.fromarray(pixels).reduce(factor))


def tiled_tiff(path, pixels, um_per_px, levels=(1, 4), **options):
    options = {"compression": "zlib", "photometric": "rgb", "metadata": None} | options
    with tifffile.TiffWriter(path) as tiff:
        for factor in levels:
            if um_per_px:
                options |= {
                    "resolution": (1e4 / um_per_px / factor,) * 2,
                    "resolutionunit": "CENTIMETER",
                }
            level = pixels if factor == 1 else reduced(pixels, factor)
            tiff.write(level, tile=(TILE, TILE), subfiletype=int(factor > 1), **options)
    return path


def svs(path, pixels, um_per_px):
    about = {"description": f"Aperio Image Library\nsynthetic|MPP = {um_per_px}", "metadata": None}
    tiles = {"tile": (TILE, TILE), "compression": "jpeg", "compressionargs": {"level": 95}}
    with tifffile.TiffWriter(path) as tiff:
        tiff.write(pixels, **tiles, **about)
        tiff.write(reduced(pixels, 8), **about)
        tiff.write(reduced(pixels, 4), **tiles, **about)
    return path


def ome_tiff(path, pixels, um_per_px, axes="YXS"):
    scale = {f"PhysicalSize{axis}": um_per_px * 1000 for axis in "XY"}
    units = {f"PhysicalSize{axis}Unit": "nm" for axis in "XY"}
    options = {"tile": (TILE, TILE), "photometric": "rgb" if "S" in axes else "minisblack"}
    smaller = pixels[tuple(slice(None, None, 4 if axis in "YX" else 1) for axis in axes)]
    with tifffile.TiffWriter(path, ome=True) as tiff:
        tiff.write(pixels, subifds=1, metadata={"axes": axes, **scale, **units}, **options)
        tiff.write(smaller, subfiletype=1, **options)
    return path


def jpeg_tiles(pixels):
    """Row by row, with their column and row."""
    for top in range(0, pixels.shape[0], TILE):
        for left in range(0, pixels.shape[1], TILE):
            buffer = io.BytesIO()
            tile = Image.fromarray(pixels).crop((left, top, left + TILE, top + TILE))
            tile.save(buffer, "JPEG", quality=95, subsampling=1)
            yield left // TILE, top // TILE, buffer.getvalue()


def item(**attributes):
    dataset = pydicom.Dataset()
    dataset.update(attributes)
    return dataset


def dicom(folder, planes, um_per_px, spoil=lambda frames: frames):
    """A file for each of two levels. Returns the coarser one."""
    folder.mkdir(exist_ok=True)
    series = generate_uid()
    for factor in (1, 4):
        levels = [reduced(plane, factor) for plane in planes]
        frames = [tile for level in levels for *_, tile in jpeg_tiles(level)]
        spacing = item(PixelSpacing=[f"{um_per_px * factor / 1000:.6f}"] * 2)
        dataset = item(
            SOPClassUID=VLWholeSlideMicroscopyImageStorage,
            SOPInstanceUID=generate_uid(),
            SeriesInstanceUID=series,
            ImageType=["ORIGINAL", "PRIMARY", "VOLUME", "NONE"],
            DimensionOrganizationType="TILED_FULL",
            TotalPixelMatrixRows=levels[0].shape[0],
            TotalPixelMatrixColumns=levels[0].shape[1],
            TotalPixelMatrixFocalPlanes=len(planes),
            Rows=TILE,
            Columns=TILE,
            NumberOfFrames=len(frames),
            SamplesPerPixel=3,
            PhotometricInterpretation="YBR_FULL_422",
            PlanarConfiguration=0,
            BitsAllocated=8,
            BitsStored=8,
            HighBit=7,
            PixelRepresentation=0,
            SharedFunctionalGroupsSequence=[item(PixelMeasuresSequence=[spacing])],
            PixelData=encapsulate(spoil(frames) if factor == 1 else frames),
        )
        dataset.file_meta = pydicom.dataset.FileMetaDataset()
        dataset.file_meta.TransferSyntaxUID = JPEGBaseline8Bit
        path = folder / f"{series[-8:]}-{factor}.dcm"
        dataset.save_as(path, enforce_file_format=True)
    return path


def mrxs(path, pixels, um_per_px):
    """One level, with no overlap between the camera's pictures."""
    folder = path.with_suffix("")
    folder.mkdir()
    path.write_bytes(b"")
    tiles = list(jpeg_tiles(pixels))
    across, down = tiles[-1][0] + 1, tiles[-1][1] + 1
    (folder / "Data0000.dat").write_bytes(b"".join(tile for *_, tile in tiles))
    starts = np.cumsum([0, *(len(tile) for *_, tile in tiles)])
    head = b"01.02" + b"0" * 32
    at = len(head) + 8
    numbers = [at, at, at + 4, 0, at + 12, len(tiles), 0]
    for (column, row, tile), start in zip(tiles, starts, strict=False):
        numbers += [row * across + column, start, len(tile), 0]
    (folder / "Index.dat").write_bytes(head + struct.pack(f"<{len(numbers)}i", *numbers))
    sections = {
        "GENERAL": f"SLIDE_ID={'0' * 32} SLIDE_VERSION=01.03 IMAGENUMBER_X={across} "
        f"IMAGENUMBER_Y={down} OBJECTIVE_MAGNIFICATION=40 CameraImageDivisionsPerSide=1",
        "HIERARCHICAL": "INDEXFILE=Index.dat HIER_COUNT=1 HIER_0_NAME=Slide~zoom~level "
        "HIER_0_COUNT=1 HIER_0_VAL_0_SECTION=LEVEL NONHIER_COUNT=1 NONHIER_0_NAME=Other "
        "NONHIER_0_COUNT=1 NONHIER_0_VAL_0=Other",
        "DATAFILE": "FILE_COUNT=1 FILE_0=Data0000.dat",
        "LEVEL": f"OVERLAP_X=0 OVERLAP_Y=0 MICROMETER_PER_PIXEL_X={um_per_px} "
        f"MICROMETER_PER_PIXEL_Y={um_per_px} IMAGE_FORMAT=JPEG IMAGE_FILL_COLOR_BGR=16777215 "
        f"DIGITIZER_WIDTH={TILE} DIGITIZER_HEIGHT={TILE} IMAGE_CONCAT_FACTOR=0",
    }
    lines = (line for name, keys in sections.items() for line in (f"[{name}]", *keys.split()))
    (folder / "Slidedat.ini").write_text("\n".join(lines).replace("~", " "))
    return path


def corrupt(path, indices, *, keep_header=False):
    """Overwrite tiles of the finest level with noise."""
    with tifffile.TiffFile(path) as tiff:
        places = list(zip(tiff.pages[0].dataoffsets, tiff.pages[0].databytecounts, strict=True))
    with path.open("r+b") as file:
        for offset, size in (places[index] for index in indices):
            skip = size // 2 if keep_header else 0
            file.seek(offset + skip)
            file.write(np.random.default_rng(0).bytes(size - skip - 2))
    return path


def tiles_of(pixels):
    """Row by row, padded to the full size."""
    padded = np.pad(
        pixels, [(0, -pixels.shape[0] % TILE), (0, -pixels.shape[1] % TILE), (0, 0)], "edge"
    )
    return [
        np.ascontiguousarray(padded[top : top + TILE, left : left + TILE])
        for top in range(0, pixels.shape[0], TILE)
        for left in range(0, pixels.shape[1], TILE)
    ]


def ycbcr(pixels):
    return np.asarray(Image.fromarray(pixels).convert("YCbCr"))


def pillow_jpeg(tile, bare=False, **options):
    """`bare` leaves out the JFIF marker, as scanners do."""
    buffer = io.BytesIO()
    Image.fromarray(tile).save(buffer, "JPEG", quality=98, **options)
    stream = buffer.getvalue()
    return stream[:2] + stream[20:] if bare else stream


def jpeg2000(tile, transform=False):
    options = {"codecformat": "j2k", "reversible": True, "mct": transform}
    return bytes(imagecodecs.jpeg2k_encode(tile, **options))


FRAMES = {
    "uncompressed": (uid.ExplicitVRLittleEndian, "RGB", np.ndarray.tobytes),
    "implicit YBR": (uid.ImplicitVRLittleEndian, "YBR_FULL", lambda t: ycbcr(t).tobytes()),
    "JPEG": (JPEGBaseline8Bit, "YBR_FULL_422", lambda t: pillow_jpeg(t, subsampling=1)),
    "JPEG YBR_FULL": (JPEGBaseline8Bit, "YBR_FULL", lambda t: pillow_jpeg(t, True, subsampling=0)),
    "JPEG RGB": (JPEGBaseline8Bit, "RGB", lambda t: pillow_jpeg(t, keep_rgb=True)),
    "JPEG RGB tagged YBR": (JPEGBaseline8Bit, "YBR_FULL", lambda t: pillow_jpeg(t, keep_rgb=True)),
    "JFIF tagged RGB": (JPEGBaseline8Bit, "RGB", lambda t: pillow_jpeg(t, subsampling=0)),
    "4:2:2 tagged RGB": (JPEGBaseline8Bit, "RGB", lambda t: pillow_jpeg(t, True, subsampling=1)),
    "JPEG 2000": (uid.JPEG2000Lossless, "RGB", jpeg2000),
    "JPEG 2000 RCT": (uid.JPEG2000Lossless, "YBR_RCT", lambda t: jpeg2000(t, True)),
    "JPEG 2000 YBR": (uid.JPEG2000, "YBR_ICT", lambda t: jpeg2000(ycbcr(t))),
    "JPEG-LS": (uid.JPEGLSLossless, "RGB", lambda t: bytes(imagecodecs.jpegls_encode(t))),
}
"""A DICOM frame's transfer syntax, its colour tag and its encoder."""
LAYOUTS = ["full", "uncounted", "sparse", "focus map", "file per plane", "concatenation"]


def dicom_level(folder, planes, um_per_px, layout="full", frames="JPEG 2000", **attributes):
    """One level of a slide, with its planes in one of `LAYOUTS`. Returns its files."""
    folder.mkdir(exist_ok=True)
    syntax, tag, encode = FRAMES[frames]
    height, width = planes[0].shape[:2]
    corners = [(x, y) for y in range(0, height, TILE) for x in range(0, width, TILE)]
    placed = [
        (z, corner, encode(tile))
        for z, plane in enumerate(planes)
        for corner, tile in zip(corners, tiles_of(plane), strict=True)
    ]
    sparse = layout in ("sparse", "focus map")
    if sparse:
        placed = [placed[at] for at in np.random.default_rng(0).permutation(len(placed))]
    step = {"file per plane": len(corners), "concatenation": len(placed) // 3 + 1}.get(layout)
    starts = range(0, len(placed), step or len(placed))
    paths = []
    for start in starts:
        own = placed[start : start + starts.step]
        streams = [stream for *_, stream in own]
        spacing = item(PixelSpacing=[f"{um_per_px / 1000:.8f}"] * 2)
        dataset = item(
            SOPClassUID=VLWholeSlideMicroscopyImageStorage,
            SOPInstanceUID=generate_uid(),
            SeriesInstanceUID="1.2.3",
            ImageType=["ORIGINAL", "PRIMARY", "VOLUME", "NONE"],
            TotalPixelMatrixRows=height,
            TotalPixelMatrixColumns=width,
            Rows=TILE,
            Columns=TILE,
            NumberOfFrames=len(own),
            SamplesPerPixel=3,
            PhotometricInterpretation=tag,
            PlanarConfiguration=0,
            BitsAllocated=8,
            BitsStored=8,
            HighBit=7,
            PixelRepresentation=0,
            SharedFunctionalGroupsSequence=[item(PixelMeasuresSequence=[spacing])],
            PixelData=encapsulate(streams, has_bot=sparse)
            if syntax.is_encapsulated
            else b"".join(streams),
        )
        if sparse:
            dataset.PerFrameFunctionalGroupsSequence = [
                item(PlanePositionSlideSequence=[_place(x, y, z + (x + y) * (layout != "sparse"))])
                for z, (x, y), _ in own
            ]
        else:
            dataset.DimensionOrganizationType = "TILED_FULL"
        if layout in ("full", "concatenation"):
            dataset.TotalPixelMatrixFocalPlanes = len(planes)
        if layout == "file per plane":
            dataset.TotalPixelMatrixOriginSequence = [
                item(ZOffsetInSlideCoordinateSystem=own[0][0])
            ]
        if layout == "concatenation":
            dataset.ConcatenationUID, dataset.ConcatenationFrameOffsetNumber = "1.2.4", start
            dataset.InConcatenationTotalNumber = len(starts)
        dataset.update(attributes)
        dataset.file_meta = pydicom.dataset.FileMetaDataset()
        dataset.file_meta.TransferSyntaxUID = syntax
        # The names are not in the order of the frames.
        paths.append(folder / f"{(len(paths) + 1) % len(starts)}-{width}.dcm")
        dataset.save_as(paths[-1], enforce_file_format=True)
    return paths


def one_frame(pixels, frames):
    """An ultrasound picture, stored as one of `FRAMES`."""
    syntax, tag, encode = FRAMES[frames]
    dataset = item(SOPClassUID=uid.UltrasoundImageStorage, Modality="US")
    dataset.set_pixel_data(pixels, "RGB", 8)
    dataset.file_meta.TransferSyntaxUID, dataset.PhotometricInterpretation = syntax, tag
    stream = encode(pixels)
    dataset.PixelData = encapsulate([stream]) if syntax.is_encapsulated else stream
    return dataset


def _place(x, y, z):
    return item(
        ColumnPositionInTotalImagePixelMatrix=x + 1,
        RowPositionInTotalImagePixelMatrix=y + 1,
        ZOffsetInSlideCoordinateSystem=z,
    )


def focal_svs(path, planes, um_per_px, *, depth=False, compression=33003):
    """JPEG 2000 as Aperio writes it, with a page for each plane or with `ImageDepth`."""
    about = f"Aperio Image Library\nsynthetic|MPP = {um_per_px}"
    options = {"dtype": "u1", "compression": compression, "photometric": "rgb", "metadata": None}
    streams = [
        [jpeg2000(ycbcr(tile) if compression == 33003 else tile) for tile in tiles_of(plane)]
        for plane in planes
    ]
    shape = planes[0].shape
    with tifffile.TiffWriter(path) as tiff:
        if depth:
            options |= {"shape": (len(planes), *shape), "tile": (1, TILE, TILE), "volumetric": True}
            streams = [[stream for plane in streams for stream in plane]]
        else:
            options |= {"shape": shape, "tile": (TILE, TILE)}
        for number, tiles in enumerate(streams):
            tiff.write(iter(tiles), description=about, **options)
            if number == 0:
                tiff.write(reduced(planes[0], 8), description=about, metadata=None)
    return path


def ome_set(folder, images, um_per_px, described_in=None):
    """A file for each plane of each image. With `described_in`, only that file has the OME-XML."""
    folder.mkdir(exist_ok=True)
    root = (
        '<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="urn:uuid:{}">{}</OME>'
    )
    described = ""
    for i, planes in enumerate(images):
        height, width, samples = np.atleast_3d(planes[0]).shape
        described += (
            f'<Image ID="Image:{i}"><Pixels ID="Pixels:{i}" DimensionOrder="XYCZT" SizeT="1" '
            f'Type="{planes[0].dtype}" SizeX="{width}" SizeY="{height}" SizeZ="{len(planes)}" '
            f'SizeC="{samples}" PhysicalSizeX="{um_per_px}" PhysicalSizeY="{um_per_px}">'
            f'<Channel ID="Channel:{i}:0" SamplesPerPixel="{samples}"/>'
        )
        for z in range(len(planes)):
            described += (
                f'<TiffData FirstZ="{z}" IFD="0" PlaneCount="1">'
                f'<UUID FileName="{i}-{z}.ome.tif">urn:uuid:{i}-{z}</UUID></TiffData>'
            )
        described += "</Pixels></Image>"
    if described_in:
        (folder / described_in).write_text(root.format("all", described))
        described = f'<BinaryOnly MetadataFile="{described_in}" UUID="urn:uuid:all"/>'
    for i, planes in enumerate(images):
        for z, plane in enumerate(planes):
            about = {"description": root.format(f"{i}-{z}", described), "metadata": None}
            path = folder / f"{i}-{z}.ome.tif"
            tifffile.imwrite(path, plane, tile=(TILE, TILE), compression="zlib", **about)
    return folder


def imagej(path, pixels, um_per_px=None, order=None, unit="micron"):
    """In RGB, or as three channels that are stored in `order`."""
    options = {"imagej": True, "metadata": {}}
    if um_per_px:
        per_unit = {"micron": 1, "mm": 1000}[unit] / um_per_px
        options |= {"resolution": (per_unit, per_unit), "metadata": {"unit": unit}}
    if order:
        tables = [np.eye(3, dtype="u1")[:, [c]] * np.arange(256, dtype="u1") for c in order]
        options["metadata"] |= {"axes": "CYX", "mode": "composite", "LUTs": tables}
        pixels = np.moveaxis(pixels, 2, 0)[list(order)]
    tifffile.imwrite(path, pixels, **options)
    return path


def swapped_profile():
    """sRGB's ICC profile with its red and blue exchanged, so that BGR pixels look right."""
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    return profile.replace(b"rXYZ", b"____").replace(b"bXYZ", b"rXYZ").replace(b"____", b"bXYZ")
