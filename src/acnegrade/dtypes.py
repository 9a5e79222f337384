"""The array types that signatures share."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Float32Array = NDArray[np.float32]
Integers = NDArray[np.int64]
