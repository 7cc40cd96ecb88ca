"""The grids on which nuclei are found and measured."""

UM_PER_PX = 0.3
NETWORK_STEP_PX = 2
NETWORK_UM_PER_PX = NETWORK_STEP_PX * UM_PER_PX
MARGIN_PX = 160
"""How far beyond a cut through a slide its nuclei and their cytoplasm are decided."""
GLASS_MARGIN_PX = 48
"""The same where a piece ends in empty glass."""
ALIGN_PX = 16
"""The network's coarsest step, so pieces start at multiples of this."""
COARSEST_UM_PER_PX = 1.1
"""A 10× scan. In a coarser picture a nucleus is a few pixels."""
REGION_PX = 2048
VERTICES = 48
"""Of a nucleus's outline."""
AREA_UM2 = (6, 450)
"""The smallest and the largest nucleus."""
SMOOTHING_PX = 1.6
"""Along every outline, found or drawn, so that both give the same circularity."""
