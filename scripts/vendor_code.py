"""How clang-tidy reaches code that a GPU vendor's compiler builds, or that needs a vendor's SDK."""

import re
from pathlib import Path

from scripts.tidy import Unit

# For each finding, the files that cannot be parsed without it.
NEEDS = {
    "CUDAToolkit_NVCC_EXECUTABLE": (
        "plugins/cuda/**/*",
        "plugins/tensorrt/sdk.cc",
        "custom_ops/example/example.cu",
        "tests/plugins/emulated/stand_ins/*",
    ),
    "TENON_CUDNN_INCLUDE_DIR": ("plugins/cuda/cudnn.cc", "tests/plugins/emulated/stand_ins/*"),
    "TENON_HIPCC": ("plugins/rocm/**/*",),
    "TENON_TENSORRT_INCLUDE_DIR": ("plugins/tensorrt/sdk.cc",),
    "ONNX_RUNTIME": ("clients/programs/*.cc",),
}


def _findings(build: Path) -> dict[str, Path]:
    entries = re.findall(r"^(\w+):\w*PATH=(/.*)$", (build / "CMakeCache.txt").read_text(), re.M)
    found = {name: Path(value).resolve() for name, value in entries}
    # All others are CMake's. scripts/clients installs this one.
    for folder in sorted(build.parent.glob("clients/*/include/onnxruntime/core/session")):
        found["ONNX_RUNTIME"] = folder
    return found


def without_sdk(root: Path, build: Path) -> set[Path]:
    found = _findings(build)
    patterns = (pattern for name in NEEDS if name not in found for pattern in NEEDS[name])
    return {file for pattern in patterns for file in root.glob(pattern)}


def units(root: Path, build: Path) -> list[Unit]:
    """The emulated GPU's build reaches every kernel. This adds the vendors' headers under one."""
    found = _findings(build)
    common = ("-std=c++20", f"-I{root}/plugins", f"-I{root}/plugin_api/include")
    kernel = root / "plugins/gpu/kernels/products.cu"
    result = [Unit(root / "plugins/cuda/no_cudnn.cc", build, common)]
    if nvcc := found.get("CUDAToolkit_NVCC_EXECUTABLE"):
        cuda = (
            *common,
            "-xcuda",
            "-nogpulib",
            f"--cuda-path={nvcc.parents[1]}",
            "-Wno-unknown-cuda-version",
        )
        device = ("--cuda-device-only", "--cuda-gpu-arch=sm_90", f"-I{root}/plugins/cuda/device")
        # Given a toolkit newer than it knows, clang would launch kernels as before CUDA 9.2.
        host = ("--cuda-host-only", "-Xclang", "-target-sdk-version=12.0")
        result += [
            Unit(kernel, build, (*cuda, *device)),
            Unit(root / "custom_ops/example/example.cu", build, (*cuda, *host)),
        ]
    if hipcc := found.get("TENON_HIPCC"):
        # HIP 5's headers expect a macro that clang no longer defines.
        hip = (
            "-xhip",
            "-nogpulib",
            f"--rocm-path={hipcc.parents[1]}",
            "-D__AMDGCN_WAVEFRONT_SIZE=64",
        )
        host = ("--cuda-host-only", "--offload-arch=gfx90a", f"-I{root}/plugins/rocm/device")
        result.append(Unit(kernel, build, (*common, *hip, *host)))
    if headers := found.get("ONNX_RUNTIME"):
        programs = root.glob("clients/programs/*.cc")
        result += [Unit(file, build, ("-std=c++17", f"-isystem{headers}")) for file in programs]
    return result
