"""What the networks look at, and how they arrange patches."""

import numpy as np
import pandas as pd

from thyroflow.tasks.patches.dataset import LABELS, Modality
from thyroflow.tasks.patches.learner import PatchFindings
from thyroflow.tasks.report.figures import HALF, NEGATIVE, POSITIVE, WIDE, finish, new_panels
from thyroflow.tasks.report.patches.gallery import grad_cam_figure
from thyroflow.tasks.report.sections import Figure, Section, Text

_SHOWN = 6
_EMBEDDED = 240


def embeddings_section(findings: PatchFindings) -> Section:
    text = (
        "These figures come from the first fold's networks, on patients whom they did not see. "
        "Check that Grad-CAM marks cells and not glass, padding or dirt."
    )
    cams = [_grad_cam(findings, modality) for modality in findings.networks]
    return Section(title="What the networks see", blocks=(Text(text=text), *cams, _t_sne(findings)))


def _grad_cam(findings: PatchFindings, modality: Modality) -> Figure:
    patches, risks = findings.patches, findings.patch_risks[modality]
    cases = np.flatnonzero((findings.out_of_fold.folds[0] == 0) & findings.training.outcome)
    highest = np.array([own[risks[own].argmax()] for own in map(patches.in_case, cases.tolist())])
    numbers = highest[np.argsort(-risks[highest], kind="stable")[:_SHOWN]]
    pixels = patches.pixels(modality, numbers)
    cams = findings.networks[modality][0].grad_cam(pixels)
    of = "for the highest patches of cases with the outcome"
    return grad_cam_figure(modality, pixels, cams, risks[numbers], columns=_SHOWN, of=of)


def _t_sne(findings: PatchFindings) -> Figure:
    from sklearn.manifold import TSNE

    patches = findings.patches
    numbers = findings.held_out_patches(0, per_case=12)[:_EMBEDDED]
    outcome = findings.training.outcome[patches.case_of(numbers)]
    spaces = {}
    for modality, (network, *_) in findings.networks.items():
        values = np.concatenate(
            [network.encoder.embed(b) for b in patches.batches(modality, numbers)]
        )
        values -= values.mean(axis=0)
        spaces[LABELS[modality]] = values / (values.std() or 1)
    if len(spaces) > 1:
        spaces["both"] = np.hstack(list(spaces.values()))
    fig, axes = new_panels(1, len(spaces), WIDE if len(spaces) > 1 else HALF, 3.4)
    t_sne = TSNE(
        perplexity=min(30, (len(numbers) - 1) / 3),
        max_iter=500,
        init="random",
        random_state=findings.options.seed,
    )
    frames = []
    for ax, (name, values) in zip(axes, spaces.items(), strict=True):
        x, y = t_sne.fit_transform(values).T
        for label, rows, colour in (
            ("negative", ~outcome, NEGATIVE),
            ("positive", outcome, POSITIVE),
        ):
            ax.scatter(x[rows], y[rows], s=12, color=colour, alpha=0.7, linewidths=0, label=label)
        ax.set(title=name, xticks=[], yticks=[])
        frames.append(pd.DataFrame({"embedding": name, "x": x, "y": y, "outcome": outcome}))
    fig.legend(
        *axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False
    )
    caption = f"t-SNE of the embeddings of {len(numbers)} patches, by their case's outcome."
    return finish(fig, "t-sne", caption, pd.concat(frames))
