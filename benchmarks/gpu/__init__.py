"""What scripts/gpu-check runs on a machine with a GPU. See docs/gpu.md."""
