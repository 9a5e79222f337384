"""What a frozen model made of a photo, before any guard has had its say."""

from dataclasses import dataclass, field


@dataclass
class Reading:
    """One fold's. It holds only what JSON can."""

    probabilities: list[float]
    anchor: list[float] | None = None  # the global branch's own probabilities
    count: int | None = None
    gate: float | None = None
    correction: float | None = None  # ‖g·Δz‖
    boxes: list[list[float]] = field(default_factory=list)
    density: list[list[int]] | None = None  # in thousandths of a lesion
    contributions: dict[str, list[float]] | None = (
        None  # each feature's value, then its part in each logit
    )
    excess: dict[str, float] = field(default_factory=dict)  # of each of the monitor's signals
    flags: list[str] = field(default_factory=list)
