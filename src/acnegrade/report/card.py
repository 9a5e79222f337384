"""The model card: the items of TRIPOD+AI that a program can fill in. It names no photo or subject."""

import re

from acnegrade import __version__
from acnegrade.config.jobs import Described
from acnegrade.errors import NOTICE
from acnegrade.evaluation.subgroups import TONE
from acnegrade.report.methods import data_text, model_text, statistics_text
from acnegrade.report.numbers import heading, with_span
from acnegrade.store.records import Record

Item = tuple[str, str, str]  # TRIPOD+AI's number, the topic, and the text


def model_card(
    described: Described, statistics: Record, audit: Record, intake: Record
) -> list[Item]:
    name, model, guards = described.name, described.model, described.guards
    scores, scale = statistics["test"]["models"][name], statistics["scale"]
    sizes = ", ".join(
        f"{g} {sum(row)}" for g, row in zip(scale["grades"], scores["confusion"], strict=True)
    )
    limits = (
        f" The scale's count limits are {', '.join(map(str, scale['count_limits']))}."
        if scale["count_limits"]
        else ""
    )
    tones = [
        f"{row['level']} (n = {row['units']}) {with_span(row['models'][name]['accuracy'], 'accuracy')}"
        for row in statistics["subgroups"]
        if row["column"] == TONE and name in row["models"]
    ]
    performance = (
        "; ".join(f"{heading(m)} {with_span(its, m)}" for m, its in scores["metrics"].items()) + "."
    )
    if clean := statistics["unleaked"]:
        performance += f" Accuracy without leaked photos: {with_span(clean['models'][name]['metrics']['accuracy'], 'accuracy')}."
    balanced = {
        "class-balanced sampling": model.uses_faces and model.global_head.balanced,
        "class weights in the stack": model.kind == "cg_haf",
    }
    limitations = {
        "It learnt from synthetic photos, and says nothing about real patients.": statistics[
            "synthetic"
        ],
        "It is privileged: it needs a rater's boxes.": model.privileged,
        "Some photos have no subject, so one person may be in both training and test.": audit[
            "without_subject"
        ],
        "Its skin mask can reject very dark and strongly inflamed skin.": model.uses_faces
        and described.mask.mode != "none",
        "These figures are from the cohort that it was made on. Expect less with other patients, cameras and raters.": True,
    }
    return [
        ("3b", "Purpose", f"Grading acne from a facial photo. {NOTICE}"),
        ("5a, 10, 12a, 20a", "Data", data_text(statistics, audit, intake)),
        ("8a", "Outcome", f"The cohort's reference grade: {', '.join(scale['grades'])}.{limits}"),
        ("7, 9b, 12c", "Model", model_text(described)),
        (
            "11",
            "Missing data",
            f"Nothing was imputed. Left out: {len(intake['absent'])} absent photos, and {len(intake['left_out'])} faulty photos or boxes.",
        ),
        ("12e", "Evaluation", statistics_text(statistics)),
        (
            "13",
            "Class imbalance",
            "Met by "
            + (" and ".join(n for n in balanced if balanced[n]) or "no reweighting")
            + ".",
        ),
        (
            "15",
            "Output",
            f"A probability for each grade; the likeliest is the grade. Its bundle scales them by a temperature, and gives a {guards.coverage:.0%} conformal set.",
        ),
        ("21", f"Test {statistics['unit']}s", f"{sizes}."),
        ("23a", "Performance", performance),
        (
            "14, 23a",
            "Accuracy by skin tone, %",
            "; ".join(tones) + ". Tones are estimated from the photos, and lighting affects them.",
        ),
        (
            "18f, 22",
            "Code",
            f"acnegrade {__version__}. The model's bundle holds all that is needed to grade.",
        ),
        ("26", "Limitations", " ".join(text for text in limitations if limitations[text])),
        (
            "27a",
            "Poor input",
            "A bundle refuses blank, blurred, badly lit and skinless photos, and flags those unlike its training photos.",
        ),
        (
            "5b, 6, 8b, 17-19",
            "For the authors to add",
            "Dates, setting, eligibility, who graded and how, ethical approval, funding, protocol, data sharing and patients' involvement.",
        ),
    ]


def card_markdown(name: str, items: list[Item]) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|#&~$])", r"\\\1", " ".join(text.split()))

    parts = [
        f"## {topic} (TRIPOD+AI {number})\n\n{escaped(text)}\n" for number, topic, text in items
    ]
    return "\n".join([f"# Model card: {escaped(name)}\n", *parts])
