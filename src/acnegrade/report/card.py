"""A model card, as Markdown in parts.

A bundle's card belongs to its owner, who may have edited it in any program, or deleted it. So its
text is the only record of what it says, and a later step replaces only the parts that it outdates.
"""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from acnegrade.blocks import Table
from acnegrade.store.migrations import upgrade_card

AT_THE_SITE = "Performance at the site"  # adapting, recalibrating and evaluating each renew it
PRECISION = "Precision"  # of an export that changed it
HEADING = re.compile(r"## (?P<topic>.*?)(?: \(TRIPOD\+AI (?P<numbers>.*)\))?\s*")


class CardPart(NamedTuple):
    topic: str
    numbers: str  # its items in TRIPOD+AI, with commas between
    markdown: str

    @property
    def plain(self) -> str:
        return " ".join(re.sub(r"\\(.)", r"\1", self.markdown).split())


@dataclass(frozen=True)
class ModelCard:
    top: str  # all that stands above the first part
    parts: list[CardPart]

    @classmethod
    def from_markdown(cls, markdown: str) -> "ModelCard":
        top, *rest = re.split(r"^(## .*)$", markdown, flags=re.MULTILINE)
        headings = filter(None, map(HEADING.fullmatch, rest[::2]))
        parts = [
            (heading["topic"], heading["numbers"] or "", text.strip())
            for heading, text in zip(headings, rest[1::2], strict=True)
        ]
        return cls(top.strip(), [CardPart(*part) for part in upgrade_card(parts)])

    def says(self, topic: str) -> str:
        """Return the plain text under a topic."""
        return " ".join(part.plain for part in self.parts if part.topic == topic)

    def updated(self, parts: Iterable[CardPart], dropping: Collection[str] = ()) -> "ModelCard":
        """Put new parts first, and drop those of their topics or with an item in `dropping`."""
        new = {part.topic: part for part in parts}
        kept = (
            part
            for part in self.parts
            if part.topic not in new and set(part.numbers.split(", ")).isdisjoint(dropping)
        )
        return ModelCard(self.top, [*new.values(), *kept])

    def table(self, caption: str) -> Table:
        rows = [[part.numbers, part.topic, part.plain] for part in self.parts]
        return Table("model_card", caption, ["TRIPOD+AI item", "Topic", "Statement"], rows)

    def __str__(self) -> str:
        parts = (
            f"## {part.topic}{part.numbers and f' (TRIPOD+AI {part.numbers})'}\n\n{part.markdown}"
            for part in self.parts
        )
        return "\n\n".join([self.top, *parts]).lstrip() + "\n"


def escaped(text: str) -> str:
    """Escape text so that Markdown shows it as it is."""
    return re.sub(r"([\\`*_\[\]<>|#&~$])", r"\\\1", text)
