from collections.abc import Iterator, Sequence

from acnegrade.errors import some
from acnegrade.methods.lens_grf.spec import LensGrf
from acnegrade.methods.spec import Run
from acnegrade.store.heads import settings_of


def cautions(runs: Sequence[Run[LensGrf]]) -> Iterator[str]:
    if plain := dict.fromkeys(run.label for run in runs if run.spec.global_head.inner_folds == 1):
        yield (
            f"The global head of {some(list(plain))} is not cross-fitted: fusion learns from its "
            "output on its own training photos, where it looks better than on new ones."
        )
    if changed := [f"{run.label} in fold {run.fold}" for run in runs if _has_shortcut(run)]:
        yield (
            "These add the count prior straight to their correction, which the published LENS-GRF "
            f"does not: {some(changed)}. To turn that off, set `fusion: {{shortcut: false}}`."
        )


def _has_shortcut(run: Run[LensGrf]) -> bool:
    return bool(settings_of(run.fitted)["shortcut"])
