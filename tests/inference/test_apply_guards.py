import numpy as np
import pytest

from acnegrade.inference.calibration import Conformal, TemperatureScaling
from acnegrade.inference.guards import ANSWER, GLOBAL, FoldGuards, apply_guards
from acnegrade.inference.monitor import ShiftMonitor
from acnegrade.methods.prediction import Prediction

FUSED, WHOLE_FACE = np.array([0.05, 0.05, 0.1, 0.8]), np.array([0.1, 0.7, 0.1, 0.1])


@pytest.mark.parametrize(
    ("version", "unusual", "grade"),
    [(2, None, 3), (2, "lesion_scale", 1), (2, "face", 3), (1, "face", 1)],
)
def test_the_gate_closes_only_where_the_whole_face_can_still_be_trusted(version, unusual, grade):
    conformal = dict.fromkeys([ANSWER, GLOBAL], Conformal([0.5] * 4, [])) if version == 2 else {}
    calibrations = dict.fromkeys([ANSWER, GLOBAL], TemperatureScaling(1, 0.5))
    guards = FoldGuards(100, calibrations, conformal, ShiftMonitor({}, {}))
    excess = {name: 2 if name == unusual else 0 for name in ("face", "lesion_scale")}
    prediction = Prediction("a", FUSED, global_probabilities=WHOLE_FACE, excess=excess)
    verdict = apply_guards([prediction], [guards], None, falls_back=True)
    assert (verdict.grade, verdict.plausible) == (grade, [grade])
