"""One axis of the undecimated coif1 wavelet transform."""

import numpy as np
from numpy.typing import NDArray

from thyroflow.tasks.radiomics.kernels.compiling import kernel

Floats = NDArray[np.float64]


@kernel("void(f8[::1], i8, f8[::1], f8[::1])")
def convolve(flat: Floats, stride: int, taps: Floats, out: Floats) -> None:
    """`out[k]` from the six values that start at `flat[k]`, `stride` apart.

    The terms are added in PyWavelets' usual order. On flat tissue a high band is rounding error
    around zero, which is a bin edge, so even its sign has to agree.
    """
    a, b, c = flat[5 * stride :], flat[4 * stride :], flat[3 * stride :]
    d, e = flat[2 * stride :], flat[stride:]
    t0, t1, t2, t3, t4, t5 = taps[0], taps[1], taps[2], taps[3], taps[4], taps[5]
    for k in range(len(out)):
        out[k] = t0 * a[k] + t1 * b[k] + t2 * c[k] + t3 * d[k] + t4 * e[k] + t5 * flat[k]
