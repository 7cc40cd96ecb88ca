import subprocess
import sys

import h5py
import numpy as np
import pytest
import tifffile
from PIL import Image
from pydantic import ValidationError

from thyroflow.tasks.core.errors import CaseError, InputError
from thyroflow.tasks.core.extractor import Inputs
from thyroflow.tasks.patches import cutting
from thyroflow.tasks.patches.dataset import PatchDataset
from thyroflow.tasks.patches.extractor import CellPatches
from thyroflow.tasks.patches.heat_maps import clusters_of
from thyroflow.tasks.synthetic.clusters import cluster

SMALL = {"working_um_per_px": 0.5, "patch_px": 32, "min_patches": 1}
DRAWN = cluster(np.random.default_rng(0), "ri")


def cut(files, options=SMALL, um_per_px=None, **changes):
    """A case's arrays, each in one piece and in the order of the grid."""
    inputs = Inputs(files, {"um_per_px": um_per_px} if um_per_px else {})
    patches = PatchDataset.of([CellPatches(**options | changes).extract(inputs).arrays])
    order = np.lexsort(patches.cells(patches.in_case(0)).T[::-1])
    return {name: patches.read(name, order) for name in patches.parts[0] if name != "grid"}


def assert_same(found, expected):
    assert found.keys() == expected.keys()
    for name in expected:
        np.testing.assert_array_equal(found[name], expected[name])


def ome(path, stack, um_per_px=0.5, axes="ZYX"):
    scale = {"PhysicalSizeX": um_per_px, "PhysicalSizeY": um_per_px}
    tifffile.imwrite(
        path, stack, ome=True, photometric="minisblack", metadata={"axes": axes, **scale}
    )
    return path


def plain(path, stack, **options):
    tifffile.imwrite(path, stack, photometric="minisblack", **options)
    return path


def tcf(path, um_per_px=0.5, **images):
    with h5py.File(path, "w") as file:
        for name, image in images.items():
            group = file.create_group(
                "Data/" + {"stack": "3D", "mip": "2DMIP", "colour": "BF"}[name]
            )
            group["000000"] = image
            for axis in "XYZ":
                group.attrs[f"Resolution{axis}"] = np.float32([um_per_px])
    return path


def png(path, pixels=DRAWN.colour):
    Image.fromarray(pixels).save(path)
    return path


def test_the_real_tomogram_gives_the_same_patches_however_it_is_saved(data, tmp_path):
    source, options = data / "refractive-index/hl60_ri_x10000.ome.tif", {"min_patches": 1}
    stack, expected = tifffile.imread(source), cut({"ri": source}, options)
    assert expected["ri"].shape == (1, 256, 256)
    # The data's own notes give its highest index as 1.3654.
    assert expected["ri"].max() == pytest.approx(255 * (1.3654 - 1.33) / 0.07, abs=4)
    floats = (stack / 10_000).astype(np.float32)
    imagej = {
        "imagej": True,
        "resolution": (1 / 0.139,) * 2,
        "metadata": {"unit": "um", "axes": "ZYX"},
    }
    for twin in (
        ome(tmp_path / "float.tif", floats, 0.139),
        ome(tmp_path / "projection.tif", stack.max(axis=0), 0.139, "YX"),
        plain(tmp_path / "imagej.tif", floats, **imagej),
        tcf(tmp_path / "a.TCF", 0.139, stack=stack, mip=stack.max(axis=0)),
        tcf(tmp_path / "projection.h5", 0.139, mip=floats.max(axis=0)),
    ):
        assert_same(cut({"ri": twin}, options), expected)
    assert_same(cut({"ri": plain(tmp_path / "b.tif", stack / 1e4)}, options, 0.139), expected)


def test_a_stack_written_page_by_page_with_unmeasured_voxels(tmp_path):
    stack = DRAWN.tomogram.astype(np.float32)
    for plane in (np.full_like(stack[0], np.nan), *stack):
        plain(tmp_path / "pages.tif", plane, append=True)
    expected = cut({"ri": ome(tmp_path / "a.tif", DRAWN.tomogram)})
    assert_same(cut({"ri": tmp_path / "pages.tif"}, um_per_px=0.5), expected)


def test_the_index_is_mapped_by_a_fixed_range_and_padded_with_medium(tmp_path):
    field = np.full((20, 20), 1.337, np.float32)
    field[5:15, 5:15] = 1.344
    (patch,) = cut({"ri": ome(tmp_path / "a.tif", field, axes="YX")})["ri"]
    assert patch[10, 10] == 51
    assert patch[0, 0] == patch[31, 31] == pytest.approx(25.5, abs=0.5)


def test_an_unmeasured_border_is_not_the_medium(tmp_path):
    field = np.zeros((64, 64), np.uint16)
    field[:, 16:] = 13_370
    with pytest.raises(CaseError, match="Too few patches show cells: 0"):
        cut({"ri": ome(tmp_path / "a.tif", field, axes="YX")})


def test_both_modalities_lie_on_one_grid(tmp_path):
    colour, index = np.full((200, 300, 3), 240, np.uint8), np.full((80, 120), 13_370, np.uint16)
    colour[100:140, 200:240], index[40:56, 80:96] = 60, 13_900
    image, ri = png(tmp_path / "a.png", colour), ome(tmp_path / "a.tif", index, 0.625, "YX")
    found = cut({"image": image, "ri": ri}, um_per_px=0.25)
    dark, dense = found["colour"][..., 0] < 150, found["ri"] > 122
    assert dark.sum() > 1000
    np.testing.assert_array_equal(dark, dense)

    # The field is the same, so either file's scale will do.
    assert_same(cut({"image": image, "ri": ri}), found)
    assert_same(
        cut({"image": image, "ri": plain(tmp_path / "b.tif", index)}, um_per_px=0.25), found
    )


@pytest.mark.parametrize("axis", [0, 2])
def test_a_tcf_serves_as_both_images(tmp_path, axis):
    both = tcf(tmp_path / "a.tcf", stack=DRAWN.tomogram, colour=np.moveaxis(DRAWN.colour, 2, axis))
    apart = {"image": png(tmp_path / "a.png"), "ri": ome(tmp_path / "a.tif", DRAWN.tomogram)}
    assert_same(cut({"image": both, "ri": both}), cut(apart))


def test_different_fields_are_rejected(tmp_path):
    files = {"image": png(tmp_path / "a.png"), "ri": ome(tmp_path / "b.tif", DRAWN.tomogram)}
    with pytest.raises(CaseError, match=r"a.png covers 24.0 × 24.0 µm and b.tif 48.0 × 48.0 µm"):
        cut(files, um_per_px=0.25)
    with pytest.raises(CaseError, match="same field"):
        cut(files | {"ri": plain(tmp_path / "c.tif", DRAWN.tomogram[:, :60])}, um_per_px=0.5)


@pytest.mark.parametrize("stride", [16, 32])
def test_a_cell_in_the_far_corner_is_seen(tmp_path, stride):
    picture = np.full((45, 45, 3), 240, np.uint8)
    picture[35:, 35:] = 60
    found = cut({"image": png(tmp_path / "a.png", picture)}, um_per_px=0.5, stride_px=stride)
    assert found["cells"].tolist() == [[0, 1, 1]]
    assert (found["colour"][..., 0] == 60).sum() == 100


@pytest.mark.parametrize("columns", [["image"], ["ri"], ["image", "ri"]])
def test_patches_do_not_depend_on_where_regions_are_cut(tmp_path, monkeypatch, columns):
    every = {"image": png(tmp_path / "a.png"), "ri": ome(tmp_path / "a.tif", DRAWN.tomogram)}
    files = {column: every[column] for column in columns}
    whole = cut(files, um_per_px=0.5, working_um_per_px=0.31)
    monkeypatch.setattr(cutting, "_REGION_PIXELS", 100**2)
    assert_same(cut(files, um_per_px=0.5, working_um_per_px=0.31), whole)


def test_a_slide_has_clusters_and_is_the_twin_of_its_photograph(tmp_path):
    smear = np.full((600, 2600, 3), 242, np.uint8)
    for top, left in ((40, 100), (400, 1990), (300, 900)):
        smear[top : top + 96, left : left + 96] = DRAWN.colour
    tifffile.imwrite(
        tmp_path / "a.tif",
        smear,
        tile=(256, 256),
        resolution=(2e4, 2e4),
        resolutionunit="CENTIMETER",
    )
    found = cut({"image": tmp_path / "a.tif"})
    assert clusters_of(found["cells"]).max() == 2
    assert_same(cut({"image": png(tmp_path / "a.png", smear)}, um_per_px=0.5), found)


def test_each_photograph_of_a_folder_is_cut_and_drawn(tmp_path):
    for name in "ab":
        png(tmp_path / f"{name}.png")
    inputs, extractor = Inputs({"image": tmp_path}, {"um_per_px": 0.5}), CellPatches(**SMALL)
    assert clusters_of(cut(inputs.files, um_per_px=0.5)["cells"]).max() == 1
    assert len(extractor.draw(inputs, extractor.extract(inputs))) == 2


def test_max_brightness_is_the_studys_rule(tmp_path):
    files = {"image": png(tmp_path / "a.png")}
    every, dark = cut(files, um_per_px=0.5), cut(files, um_per_px=0.5, max_brightness=170)
    assert 0 < len(dark["cells"]) < len(every["cells"])
    assert len(dark["cells"]) == (every["colour"].mean(axis=(1, 2, 3)) < 170).sum()


def cut_short(path, share=0.7):
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    return path


def pages(path):
    for plane in DRAWN.tomogram:
        plain(path, plane, append=True, metadata=None)
    return path


def time_lapse(path):
    with h5py.File(tcf(path, stack=DRAWN.tomogram), "a") as file:
        file["Data/3D/000001"] = DRAWN.tomogram
    return path


def linked(path):
    other = tcf(path.with_name("other.tcf"), stack=DRAWN.tomogram)
    return tcf(path, stack=h5py.ExternalLink(str(other), "Data/3D/000000"))


def huge(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("Data/3D/000000", (100, 8000, 8000), np.uint16, chunks=True)
    return path


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: cut_short(ome(path, DRAWN.tomogram)), "truncated"),
        (lambda path: cut_short(plain(path, DRAWN.tomogram)), "truncated"),
        (lambda path: cut_short(pages(path), 2 / 3), "truncated"),
        (lambda path: cut_short(pages(path), 0), "truncated"),
        (lambda path: cut_short(pages(path), 0.0002), "truncated"),
        (lambda path: cut_short(tcf(path, stack=DRAWN.tomogram)), "truncated"),
        (lambda path: path.mkdir() or path, "another kind"),
        (linked, "as one file"),
        (png, "colour picture"),
        (lambda path: ome(path, (DRAWN.tomogram // 64).astype(np.uint8)), "no refractive index"),
        (lambda path: ome(path, DRAWN.tomogram * np.nan), "no refractive index"),
        (lambda path: ome(path, DRAWN.tomogram + 1800), "ri_range"),
        (lambda path: ome(path, DRAWN.tomogram, axes="TYX"), "time points"),
        (lambda path: ome(path, DRAWN.tomogram, axes="CYX"), "channels"),
        (lambda path: ome(path, np.stack([DRAWN.tomogram] * 2), axes="CZYX"), "channels"),
        (time_lapse, "2 time points"),
        (lambda path: tcf(path, colour=DRAWN.colour), "no /Data/3D/000000"),
        (lambda path: plain(path, DRAWN.tomogram), "no scale"),
        (huge, "6,400,000,000 voxels, and the limit is 4,000,000,000"),
    ],
)
def test_a_bad_tomogram_is_rejected_with_its_name_and_the_cause(tmp_path, make, cause):
    with pytest.raises(CaseError, match=rf"bad\.tif.*{cause}"):
        cut({"ri": make(tmp_path / "bad.tif")})


def test_too_few_or_too_many_patches_and_a_blank_picture(tmp_path):
    files = {"image": png(tmp_path / "a.png")}
    with pytest.raises(CaseError, match=r"min_patches .* 100"):
        cut(files, um_per_px=0.5, min_patches=100)
    with pytest.raises(CaseError, match="up to 36 patches, and the limit is 10"):
        cut(files, um_per_px=0.5, max_patches=10)
    with pytest.raises(CaseError, match=r"b\.png is blank"):
        cut({"image": png(tmp_path / "b.png", np.full((64, 64, 3), 240, np.uint8))}, um_per_px=0.5)


def test_a_case_that_lacks_a_modality_of_the_study_is_rejected(tmp_path):
    files = {"image": png(tmp_path / "a.png")}
    with pytest.raises(CaseError, match="No file is named in ri"):
        cut(files, um_per_px=0.5, modalities=["colour", "ri"])
    with pytest.raises(CaseError, match="No file is named in image or ri"):
        cut({})
    with pytest.raises(InputError, match="no column image"):
        CellPatches().check_columns(["um_per_px"])
    settled = CellPatches().settled({"ri": 9})
    assert [column.name for column in settled.columns() if column.required] == ["ri"]
    assert CellPatches(modalities=["colour"]).settled({"image": 9, "ri": 9}).modalities == (
        "colour",
    )


@pytest.mark.parametrize(
    "options", [{"stride_px": 300}, {"ri_range": (13300, 14000)}, {"modalities": []}]
)
def test_senseless_options_are_refused(options):
    with pytest.raises(ValidationError, match=next(iter(options))):
        CellPatches(**options)


def test_reading_a_study_or_loading_a_model_imports_no_network_library():
    modules = ("methods.cytology_cnn", "patches.learner", "patches.model")
    code = "".join(f"import thyroflow.tasks.{name}\n" for name in modules)
    code += "import sys; assert not {'torch', 'monai', 'sklearn', 'matplotlib'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
