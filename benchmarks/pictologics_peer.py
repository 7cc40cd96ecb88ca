"""Times a case on request, for `benchmarks.small_region`, in the Python that has Pictologics."""

import sys
import time

from pictologics import RadiomicsPipeline

IMAGE, MASK = sys.argv[1:]
BANDS = [a + b + c for a in "LH" for b in "LH" for c in "LH"]


def measured(*families: str) -> list[dict[str, object]]:
    # It has no bins that start at a region's own lowest value. These give as many grey levels.
    levels = {"step": "discretise", "params": {"method": "FBN", "n_bins": 25}}
    return [levels, {"step": "extract_features", "params": {"families": list(families)}}]


pipeline = RadiomicsPipeline()
pipeline.add_config("original", measured("intensity", "texture", "morphology"))
for band in BANDS:
    wavelet = {"type": "wavelet", "wavelet": "coif1", "decomposition": band, "boundary": "periodic"}
    steps = [{"step": "filter", "params": wavelet}, *measured("intensity", "texture")]
    pipeline.add_config(band, steps)

for line in sys.stdin:
    names = ["original", *(BANDS if "wavelet" in line else [])]
    start = time.process_time()
    found = pipeline.run(IMAGE, MASK, config_names=names)
    seconds = time.process_time() - start
    pipeline.clear_log()
    print(seconds, sum(each.notna().sum() for each in found.values()), flush=True)
