"""The grid on which nuclei are found."""

UM_PER_PX = 0.3
MARGIN_PX = 192
"""How far around a piece of a slide its nuclei and their cytoplasm are decided."""
ALIGN_PX = 4
"""Segmentation samples every second and fourth pixel, so pieces start at multiples of this."""
COARSEST_UM_PER_PX = 1.1
"""A 10× scan. In a coarser picture a nucleus is a few pixels."""
REGION_PX = 2048
RAYS = 48
"""The vertices of a nucleus's outline."""
