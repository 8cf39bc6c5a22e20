"""ONNX's backend cases, and those in tests/cases, with the emulated GPU preferred.

By default a sample runs. TENON_GPU_CASES=all runs every one, and counts those that stay on the GPU.
"""

import zlib
from pathlib import Path

import onnx
import pytest
from backend_cases import check_case, find_cases
from emulated import EVERY_CASE
from test_node_cases import CASES, DATA

import tenon

SAMPLE = [case for case in CASES if EVERY_CASE or zlib.crc32(case.id.encode()) % 8 == 0]


@pytest.mark.parametrize("folder", SAMPLE + find_cases([Path(__file__).parents[1] / "cases"]))
def test_case(each_gpu, folder):
    check_case(folder, [each_gpu.provider()])


def test_the_conformance_kit_finds_no_fault(each_gpu, cli, build_dir):
    plugin = build_dir / "tests/plugins/libtenon_emulated.so"
    sample = [] if EVERY_CASE else ["-k", "add_bcast,basic_conv_with_padding,gather_0,matmul_2d"]
    provider = f"emulated:device={each_gpu.device}"
    report = cli.json("check-provider", provider, "--plugin", plugin, *sample)
    assert report["passed"]
    assert report["rule_counts"]["passed"] > 50


def is_taken(gpu, folder):
    """With fallback forbidden it loads, optimised or not, and unoptimised the GPU has a step."""
    model = onnx.load(folder / "model.onnx")
    try:
        gpu.load(model)
        return any(step.provider for step in gpu.load(model, optimize=False).steps())
    except tenon.Error:
        return False


@pytest.mark.skipif(not EVERY_CASE, reason="set TENON_GPU_CASES=all")
def test_the_gpu_takes_most_node_cases(gpu):
    folders = sorted(model.parent for model in (DATA / "node").glob("*/model.onnx"))
    taken = sum(is_taken(gpu, folder) for folder in folders)
    print(f"The GPU takes {taken} of {len(folders)}")
    assert taken >= 700
