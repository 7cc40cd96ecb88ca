"""Where a slide's scale comes from."""

from dataclasses import dataclass

from thyroflow.tasks.core.errors import CaseError
from thyroflow.tasks.slides.pyramid import Pyramid

FINEST_UM_PER_PX = 0.02
"""Finer than any light microscope's camera, yet coarser than a scan read 100 times too small."""
COARSEST_UM_PER_PX = 100.0


@dataclass(frozen=True)
class Scale:
    """What the user says of the scale. The slide's own record ranks between the two."""

    stated: float | None = None
    """µm per pixel from the case's row."""
    default: float | None = None
    """µm per pixel for files that record no plausible scale."""
    cure: str = "Fill the column um_per_px, or set um_per_px under [features]."

    def of(self, pyramid: Pyramid) -> float:
        """µm per pixel of the finest level."""
        name, recorded = pyramid.path.name, pyramid.recorded_um_per_px
        if self.stated is not None:
            return _checked(self.stated, name)
        if recorded and FINEST_UM_PER_PX <= recorded[0] <= pyramid.coarsest_plausible_um_per_px:
            if abs(recorded[1] / recorded[0] - 1) > 0.02:
                raise CaseError(
                    f"{name} has pixels of {recorded[0]:.4g} by {recorded[1]:.4g} µm. "
                    "Export it with square pixels."
                )
            return recorded[0]
        if self.default is not None:
            return _checked(self.default, name)
        if recorded:
            raise CaseError(
                f"{name} records an implausible scale of {recorded[0]:.3g} µm per pixel. "
                f"{self.cure}"
            )
        raise CaseError(f"{name} records no scale (a photograph's DPI is not one). {self.cure}")


def _checked(um_per_px: float, name: str) -> float:
    if not FINEST_UM_PER_PX <= um_per_px <= COARSEST_UM_PER_PX:
        raise CaseError(
            f"um_per_px for {name} is {um_per_px:g}, outside the plausible scale of "
            f"{FINEST_UM_PER_PX:g} to {COARSEST_UM_PER_PX:g}. Give it in µm per pixel."
        )
    return um_per_px
