"""Running a trained network on arrays: in torch, or in ONNX Runtime once it is exported."""
