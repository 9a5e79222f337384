"""A model card as it lies in a bundle, where its owner may have edited it."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

AT_THE_SITE = "Performance at the site"  # adapting, recalibrating and evaluating each renew it
PRECISION = "Precision"  # of an export that changed it
SKIN_TONE = "Skin tone"
UNKNOWN_TONE = "Accuracy by skin tone is not known."
# Earlier releases estimated skin tone from the photo, and made subgroups of any column.
ESTIMATED_TONE = "Tones are estimated from the photos"
OLD_SUBGROUP_CLAIMS = re.compile(
    r" ?(Test \w+ whose skin looks brown or dark: \d+\. Little is known of such skin"
    r"|Accuracy is lower where .*? Among many subgroups, one can be low by chance"
    r"|Subgroups with fewer than \d+ subjects: \d+ of \d+)\.",
    re.DOTALL,
)
HEADING = re.compile(r"## (?P<topic>.*?)(?: \(TRIPOD\+AI (?P<numbers>.*)\))?\s*")


@dataclass(frozen=True)
class Part:
    topic: str
    numbers: str  # its items in TRIPOD+AI, with commas between
    markdown: str

    @property
    def plain(self) -> str:
        return " ".join(re.sub(r"\\(.)", r"\1", self.markdown).split())


def _without_old_subgroups(part: Part) -> Part:
    if ESTIMATED_TONE in part.plain:
        return Part(SKIN_TONE, part.numbers, UNKNOWN_TONE)
    return replace(part, markdown=OLD_SUBGROUP_CLAIMS.sub("", part.markdown).strip())


@dataclass(frozen=True)
class WrittenCard:
    top: str  # all that stands above the first part
    parts: list[Part]

    @classmethod
    def from_markdown(cls, markdown: str) -> "WrittenCard":
        top, *rest = re.split(r"^(## .*)$", markdown, flags=re.MULTILINE)
        headings = filter(None, map(HEADING.fullmatch, rest[::2]))
        parts = [
            Part(heading["topic"], heading["numbers"] or "", text.strip())
            for heading, text in zip(headings, rest[1::2], strict=True)
        ]
        if any(ESTIMATED_TONE in part.plain for part in parts):
            parts = [part for part in map(_without_old_subgroups, parts) if part.markdown]
        return cls(top.strip(), parts)

    def says(self, topic: str) -> str:
        return " ".join(part.plain for part in self.parts if part.topic == topic)

    def led_by(self, parts: Iterable[Part], dropping: Collection[str] = ()) -> "WrittenCard":
        """New parts replace those of their topics, and those with one of the items `dropping`."""
        new = {part.topic: part for part in parts}
        kept = (
            part
            for part in self.parts
            if part.topic not in new and set(part.numbers.split(", ")).isdisjoint(dropping)
        )
        return WrittenCard(self.top, [*new.values(), *kept])

    def __str__(self) -> str:
        parts = (
            f"## {part.topic}{part.numbers and f' (TRIPOD+AI {part.numbers})'}\n\n{part.markdown}"
            for part in self.parts
        )
        return "\n\n".join([self.top, *parts]).lstrip() + "\n"
