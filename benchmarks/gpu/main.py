"""Checks a GPU provider's answers, or races it against PyTorch. `tenon` must be on PATH."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import torch

from benchmarks.gpu import answers, command, speed


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/gpu-check", description=__doc__)
    parser.add_argument("task", choices=["answers", "speed"])
    parser.add_argument("--provider", default="cuda", help="NAME[:KEY=VALUE...]; cuda by default")
    parser.add_argument(
        "--only", nargs="+", choices=["kit", *answers.MODELS], help="leave out the other parts"
    )
    parser.add_argument("--small", action="store_true", help="shrink the models and their inputs")
    arguments = parser.parse_args()
    provider, small = arguments.provider, arguments.small

    if subprocess.run(["tenon", "doctor", provider.partition(":")[0]]).returncode != 0:
        return 1
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        if arguments.task == "speed":
            print(f"PyTorch {torch.__version__} on {speed.DEVICE}\n{speed.COLUMNS}")
            names = [name for name in arguments.only or speed.MODELS if name in speed.MODELS]
            if not names:
                parser.error(f"speed has only {' and '.join(speed.MODELS)}")
            passed = [speed.race(name, provider, folder, small=small) for name in names]
        else:
            parts = arguments.only or ["kit", *answers.MODELS]
            passed = [answers.check_conformance(provider)] if "kit" in parts else []
            passed += [
                answers.check_model(name, dtype, provider, folder, small=small)
                for name in answers.MODELS
                if name in parts
                for dtype in command.TOLERANCES
            ]
    print("All answers were right." if all(passed) else f"FAILED: {passed.count(False)} parts")
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
