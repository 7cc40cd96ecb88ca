"""What a run can answer of the TRIPOD+AI checklist (Collins et al., BMJ 2024).

The items have the statement's numbers, and our own words.
"""

from thyroflow.tasks.core.text import listed
from thyroflow.tasks.report.methods_text import Methods, counted, methods_of
from thyroflow.tasks.report.sections import Section, Table, Text
from thyroflow.tasks.report.validation_run import Validation

_Item = tuple[str, str, str, str]
"""Its number, its topic, what the run says, and what is left to the authors."""


def paper_section(v: Validation) -> Section:
    methods = methods_of(v)
    rows = tuple(
        (number, topic, _who(found, left), " ".join(filter(None, (found, left and f"Add: {left}"))))
        for number, topic, found, left in (*_before_results(v, methods), *_from_results(v))
    )
    caption = (
        "TRIPOD+AI checklist (Collins et al., BMJ 2024), in our own words. Items marked authors "
        "are those that only you can answer. Send the journal the statement's own form."
    )
    header = ("Item", "Topic", "Answered by", "Answer")
    blocks = (
        Text(text=f"Methods. {methods.paragraph}"),
        Table(caption=caption, header=header, rows=rows),
    )
    return Section(title="For a paper", blocks=blocks)


def _who(found: str, left: str) -> str:
    return " and ".join(name for name, has in (("this run", found), ("authors", left)) if has)


def _before_results(v: Validation, m: Methods) -> list[_Item]:
    subgroups = listed(each.column for each in v.report.subgroups)
    by_subgroup = f"Results are given by {subgroups}, under Subgroups." if subgroups else ""
    sized = v.training is not None and v.parameters > 0
    weighted = v.learner in ("svm", "consensus-svm")
    recalibrated = "recalibration.of" in v.provenance
    return [
        ("1", "Title", "", "that it is a prediction model, for whom, and of what."),
        ("2", "Abstract", "", "a summary by the checklist for abstracts."),
        ("3a–c", "Background", "", "the clinical need, the intended users, known inequalities."),
        ("4", "Aims", "", "whether the study develops a model, evaluates one, or both."),
        ("5a–b", "Sources and dates", "", "where the data came from, and over which period."),
        ("6a–c", "Participants", m.participants, "the setting, the centres, any treatment."),
        ("7", "Checks on the data", "Unusable cases were rejected and counted.", "your own."),
        ("8a–c", "Outcome", m.outcome, "how it was established, by whom, and if blinded."),
        ("9a–c", "Predictors", m.predictors, "why these, when measured, by whom, and if blinded."),
        ("10", "Sample size", "See Sample size." * sized, "why the study has this size."),
        ("11", "Missing values", f"{m.blanks} They are counted under Patients.", ""),
        ("12a", "Use of the data", m.design, ""),
        ("12b–c", "Model and its fitting", f"{m.model} See Repeating this run.", ""),
        ("12d", "Differences between centres", by_subgroup, "how many centres there were."),
        ("12e", "Measures", m.statistics, ""),
        ("12f", "Updating", "See Recalibration." if recalibrated else "None.", ""),
        ("12g", "How risks were computed", f"By version {v.version} as stored, replayed.", ""),
        (
            "13",
            "Unequal classes",
            "Outcomes were weighted equally in fitting, and the risks were then calibrated."
            if weighted
            else "No case was over- or undersampled.",
            "",
        ),
        ("14", "Fairness", by_subgroup, "which groups the model could serve worse."),
        ("15", "Output", f"A probability, and a call at or above a threshold. {m.threshold}", ""),
        ("16", "Training against evaluation", "", "how their settings and definitions differ."),
        ("17", "Ethics", "", "the approving body, and consent or its waiver."),
        ("18a–e", "Openness", "", "funding, interests, protocol, registration, access to data."),
        ("18f", "Code", m.software, "where your study file can be had."),
        ("19", "Patients' involvement", "", "how patients or the public took part, if at all."),
    ]


def _from_results(v: Validation) -> list[_Item]:
    both = v.training is not None and not v.evidence.cross_validated
    sizes = [f"Training: {counted(v.training)}."] if v.training is not None else []
    sizes.append(f"Evaluation: {counted(v.evidence.cases)}.")
    recalibrated = "recalibration.of" in v.provenance
    return [
        ("20a–b", "Who took part", "See the flow diagram and tables under Patients.", ""),
        (
            "20c",
            "Likeness of the two groups",
            "They are the same patients."
            if v.evidence.cross_validated
            else "See the baseline by split." * both,
            "" if both or v.evidence.cross_validated else "the training patients' baseline.",
        ),
        ("21", "Numbers analysed", " ".join(sizes), ""),
        ("22", "The model in full", "thyroflow export writes it to a file.", "where to get it."),
        ("23a", "Performance", f"AUC {v.judgement.auc:.3f}; see the sections above.", ""),
        (
            "23b",
            "Performance by centre",
            "See Subgroups." * bool(v.report.subgroups),
            "results by centre, if there were several.",
        ),
        ("24", "Results of updating", "See Recalibration." if recalibrated else "None.", ""),
        ("25", "Interpretation", "", "what the results mean beside earlier studies."),
        ("26", "Limits", f"Versions tried on these patients: {v.looks}.", "bias and reach."),
        (
            "27a",
            "Poor input in use",
            "An unusable case is rejected, and one unlike the training patients gets no risk.",
            "",
        ),
        ("27b–c", "Use and next steps", "", "what users must know, and what to study next."),
    ]
