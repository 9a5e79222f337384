#!/usr/bin/env bash
# Snakemake runs this in the new environment, as the pins can name only conda's packages.
# On conda-forge, timm is too old, and Pillow is built without AVIF.
set -euo pipefail
python -m pip install --no-deps --force-reinstall pillow==12.3.0 timm==1.0.32
python -m pip install onnx==1.24.0 onnxruntime==1.32.0  # for `precision: int8`
