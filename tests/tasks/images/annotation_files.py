"""Outlines as labelme, CVAT and LabelImg save them."""

import base64
import io
import json

import numpy as np
from PIL import Image


def labelme(path, shape, *shapes):
    """Each of `shapes` is a label, a type and points, and for a mask its pixels."""
    listed = []
    for label, kind, points, *painted in shapes:
        listed.append({"label": label, "shape_type": kind, "points": points, "group_id": None})
        if painted:
            buffer = io.BytesIO()
            Image.fromarray(painted[0].astype(np.uint8)).save(buffer, "PNG")
            listed[-1]["mask"] = base64.b64encode(buffer.getvalue()).decode()
    content = {"shapes": listed, "imageData": None, "imageHeight": shape[0], "imageWidth": shape[1]}
    path.write_text(json.dumps(content))
    return path


def cvat(path, shape, images):
    """`images` holds each picture's elements, by its name."""
    entries = "".join(
        f'<image id="{at}" name="{name}" width="{shape[1]}" height="{shape[0]}">{drawn}</image>'
        for at, (name, drawn) in enumerate(images.items())
    )
    path.write_text(f"<annotations><version>1.1</version>{entries}</annotations>")
    return path


def cvat_mask(mask):
    rows, columns = np.nonzero(mask)
    top, left = rows.min(), columns.min()
    cut = mask[top : rows.max() + 1, left : columns.max() + 1]
    changes = np.flatnonzero(np.diff(cut.ravel(), prepend=False))
    runs = ", ".join(map(str, np.diff([0, *changes, cut.size])))
    size = f'width="{cut.shape[1]}" height="{cut.shape[0]}"'
    return f'<mask label="nodule" rle="{runs}" left="{left}" top="{top}" {size}/>'


def voc(path, shape, *boxes):
    """Each of `boxes` is a label and (xmin, ymin, xmax, ymax)."""
    objects = "".join(
        f"<object><name>{label}</name><bndbox><xmin>{a}</xmin><ymin>{b}</ymin>"
        f"<xmax>{c}</xmax><ymax>{d}</ymax></bndbox></object>"
        for label, (a, b, c, d) in boxes
    )
    size = f"<size><width>{shape[1]}</width><height>{shape[0]}</height></size>"
    path.write_text(f"<annotation>{size}{objects}</annotation>")
    return path
