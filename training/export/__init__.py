"""Other tools' formats: ONNX, Minari and video."""
