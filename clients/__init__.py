"""Programs that were built for ONNX Runtime, on it and on Tenon. See docs/migrating.md."""
