"""Multiple imputation of a measure's missing visits, by chained Bayesian linear regressions.

This is R's `mice(method = "norm")`, with a spread that may rise with the level. It is written here
because statsmodels' `MICEData` only matches observed values, which cannot reach the severe who
dropped out. All imputations are drawn at once, along the first axis.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from acnegrade.dtypes import Floats, Integers

IMPUTATIONS = 100
ROUNDS = 5  # of the chain, if a gap is followed by a value
MIN_SHARE = 0.25  # of the subjects, who must have a visit before the others get it imputed
MIN_FOR_SPREAD = 12  # values, before their spread may depend on their level
MIN_FREEDOM = 3  # degrees of freedom, below which the draws would have no finite variance


def impute(
    values: Floats,
    arm_of: Integers,
    covariates: Sequence[Floats] = (),
    auxiliary: Floats | None = None,
    by_arm: bool = True,
) -> Floats:
    """Complete (subjects, visits) many times over: (imputations, subjects, visits).

    Each of the `covariates` is (subjects, terms). `auxiliary` is another measure, as this function
    returned it. A visit that too few subjects have keeps its gaps, and with no gap to fill there
    is one imputation.
    """
    observed = ~np.isnan(values)
    visits = [v for v in range(values.shape[1]) if _is_imputable(observed[:, v], arm_of)]
    if observed[:, visits].all():
        return values[None]
    rng, filled = np.random.default_rng(0), np.repeat(values[None], IMPUTATIONS, axis=0)
    # Where subjects only drop out, one round on the earlier visits is exact.
    is_monotone = (observed[:, visits[1:]] <= observed[:, visits[:-1]]).all()
    for turn in range(1 if is_monotone else 1 + ROUNDS):
        for visit in (v for v in visits if not observed[:, v].all()):
            others = [v for v in visits if v < visit or (turn and v > visit)]
            others.sort(key=lambda v: (v > 0, abs(v - visit)))  # the baseline, then the nearest
            terms = [filled[..., [v]] for v in others]
            if auxiliary is not None and not np.isnan(auxiliary[..., visit]).any():
                terms.insert(2, auxiliary[..., [visit]])
            _fill(filled[..., visit], observed[:, visit], arm_of, terms, covariates, by_arm, rng)
    return filled


def _is_imputable(observed: NDArray[np.bool_], arm_of: Integers) -> bool:
    sizes = [observed[arm_of == arm].sum() for arm in np.unique(arm_of)]
    has_room = sum(sizes) >= len(sizes) + 1 + MIN_FREEDOM
    return bool(has_room and min(sizes) >= 2 and observed.mean() >= MIN_SHARE)


def _fill(
    column: Floats,
    observed: NDArray[np.bool_],
    arm_of: Integers,
    terms: Sequence[Floats],
    covariates: Sequence[Floats],
    by_arm: bool,
    rng: np.random.Generator,
) -> None:
    """Draw one visit's gaps in place. With `by_arm`, a large arm has its own slopes and spread.

    Of the terms, which come in order of importance, a small trial uses those that it has room for.
    """
    arms = np.unique(arm_of)
    for arm in arms[[not observed[arm_of == arm].all() for arm in arms]]:
        members = arm_of == arm
        stands_alone = by_arm and (observed & members).sum() >= max(10, 2 * len(terms) + 2)
        known = observed & members if stands_alone else observed
        design: list[Floats] = [1.0 * (arm_of[:, None] == np.unique(arm_of[known]))]
        room = min(known.sum() // 2, known.sum() - MIN_FREEDOM - design[0].shape[1])
        for term in (*terms, *covariates):
            if term.shape[-1] <= room:
                design.append(term - term[..., known, :].mean(axis=-2, keepdims=True))
                room -= term.shape[-1]
        x = np.concatenate([np.broadcast_to(t, (*column.shape, t.shape[-1])) for t in design], -1)
        gaps = members & ~observed
        column[:, gaps] = _draw(x, column[0], known, gaps, rng)


def _draw(
    x: Floats,
    y: Floats,
    known: NDArray[np.bool_],
    gaps: NDArray[np.bool_],
    rng: np.random.Generator,
) -> Floats:
    """Draw the gaps from the predictive distribution of each imputation's regression of y on x.

    The draws come in mirrored pairs, so that their mean has almost no Monte Carlo error.
    """
    seen, spread = x[:, known], _relative_spread(x.mean(axis=0), y, known)[:, None]
    gram = seen.transpose(0, 2, 1) @ seen
    # A direction that the data do not show, such as a constant baseline, gets no coefficient.
    inverse = np.linalg.pinv(gram, 1e-12, hermitian=True)
    freedom = known.sum() - round(np.trace(inverse[0] @ gram[0]))

    def fit(values: Floats) -> Floats:
        return np.asarray(inverse @ (seen.transpose(0, 2, 1) @ values))

    residuals = (y[known, None] - seen @ fit(y[known, None])) / spread[known]
    chi2 = np.tile(rng.chisquare(freedom, IMPUTATIONS // 2), 2)
    sd = np.sqrt((residuals**2).sum(axis=(1, 2)) / chi2)[:, None, None]
    half = rng.standard_normal((IMPUTATIONS // 2, len(y), 1))
    noise = sd * spread * np.concatenate([half, -half])
    # A fit to the values plus fresh noise is a draw of the coefficients.
    return np.asarray(x[:, gaps] @ fit(y[known, None] + noise[:, known]) + noise[:, gaps])[..., 0]


def _relative_spread(x: Floats, y: Floats, known: NDArray[np.bool_]) -> Floats:
    """Let the residuals' spread rise in line with the prediction, as that of counts does.

    With one spread for all, the severe who dropped out would be imputed with too much certainty.
    """
    predicted = x @ np.linalg.lstsq(x[known], y[known])[0]
    errors = abs(y - predicted)[known]
    if known.sum() < MIN_FOR_SPREAD or min(errors.mean(), np.ptp(predicted[known])) < 1e-9:
        return np.ones(len(y))
    slope = max(np.polyfit(predicted[known], errors, 1)[0], 0) / errors.mean()
    return np.asarray((1 + slope * (predicted - predicted[known].mean())).clip(min=0.4))
