"""How each network's loss fell."""

import numpy as np
import pandas as pd

from thyroflow.tasks.patches.dataset import LABELS
from thyroflow.tasks.patches.learner import PatchFindings
from thyroflow.tasks.patches.linear_probe import PENALTIES
from thyroflow.tasks.report.figures import HALF, finish, new_panels
from thyroflow.tasks.report.sections import Section, Text


def loss_curves_section(findings: PatchFindings) -> Section:
    options = findings.options
    probed = options.train_layers == "head"
    step = "penalty" if probed else "epoch"
    fig, axes = new_panels(1, len(findings.losses), HALF * len(findings.losses), 3.4, sharey=True)
    rows = []
    for ax, (modality, by_fold) in zip(axes, findings.losses.items(), strict=True):
        for fold, losses in enumerate(by_fold, 1):
            steps = PENALTIES if probed else np.arange(1, len(losses) + 1)
            best = [int(losses[:, 1].argmin())]
            (line,) = ax.plot(steps, losses[:, 1], "-o", markevery=best, label=f"fold {fold}")
            ax.plot(steps, losses[:, 0], ":", color=line.get_color())
            rows += [(modality, fold, at, *pair) for at, pair in zip(steps, losses, strict=True)]
        ax.set(title=LABELS[modality], xlabel=step)
        if probed:
            ax.set_xscale("log")
            ax.invert_xaxis()
        else:
            ax.locator_params(axis="x", integer=True)
    axes[0].set(ylabel="log loss per patch", ylim=(0, 1))
    axes[0].legend(frameon=False, fontsize=9)
    caption = (
        "Loss on the inner patients (solid) and on those learnt from (dotted). "
        f"A dot marks the {step} that was kept; guessing scores 0.69."
    )
    numbers = pd.DataFrame(rows, columns=["modality", "fold", step, "loss", "inner_loss"])
    trained = "the output layer" if probed else "every layer"
    text = f"One {options.backbone} network per fold and modality, with {trained} trained."
    return Section(
        title="Training of the networks",
        blocks=(Text(text=text), finish(fig, "network-losses", caption, numbers)),
    )
