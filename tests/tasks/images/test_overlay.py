import numpy as np

from thyroflow.tasks.images.overlay import COLOURS, outlined


def test_an_outline_follows_its_mask_on_a_windowed_picture():
    mask = np.zeros((10, 40), bool)
    mask[2:6, 10:30] = True
    pixels = outlined(
        "a", np.full((10, 40), 50.0), [mask], longest_px=80, window=(0, 250), aspect=2
    ).pixels
    expected = np.full((40, 80, 3), 51)
    expected[8:24, 20:60] = COLOURS[0]
    expected[9:23, 21:59] = 51
    assert np.array_equal(pixels, expected)
