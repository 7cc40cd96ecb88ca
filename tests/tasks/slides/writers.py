"""Writes one picture in the formats that scanners use."""

import io
import struct

import numpy as np
import pydicom
import tifffile
from PIL import Image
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
