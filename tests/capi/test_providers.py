"""Which plugin each provider call reaches, and with which options."""

import ctypes as c
import re
import shutil

import pytest
from binding import POINTER, K, OrtError, struct_named
from helpers import BUILD, differs, fails

pytestmark = differs(
    "A call for a provider asks for Tenon's plugin of that name, whatever the build.", run=False
)
CUDA, ROCM, TENSORRT, OPENVINO = (
    struct_named(f"Ort{name}ProviderOptions", "ort_provider_options.inc")
    for name in ("CUDA", "ROCM", "TensorRT", "OpenVINO")
)
STREAM = 4096


@pytest.fixture
def echo(ort, monkeypatch):
    """What the echoing plugin says after that call, or else the whole error."""
    monkeypatch.setenv("TENON_PLUGIN_PATH", str(BUILD / "tests/plugins/echo"))

    def echo(append, *arguments):
        options = ort.options()
        if isinstance(append, str):
            append = getattr(ort, f"SessionOptionsAppendExecutionProvider{append}")
        try:
            append(options, *arguments)
            ort.session(options=options)
        except OrtError as error:
            said = re.search("<(.*)>", str(error))
            return said[1] if said else str(error)
        return "no error"

    return echo


@pytest.mark.parametrize(
    ("name", "argument", "expected"),
    [
        ("CPU", 1, "no error"),
        ("Dnnl", 1, "onednn"),
        ("CUDA", 0, "cuda"),
        ("CUDA", 2, "cuda device_id=2"),
        ("DML", 1, "dml device_id=1"),
        ("MIGraphX", 1, "migraphx device_id=1"),
        ("ROCM", 1, "rocm device_id=1"),
        ("Tensorrt", 1, "tensorrt device_id=1"),
        ("CoreML", 4, "coreml flags=4"),
        ("Nnapi", 0, "nnapi"),
        ("OpenVINO", None, "openvino"),
        ("OpenVINO", b"GPU.1_FP16", "openvino device_type=GPU.1 precision=FP16"),
    ],
)
def test_plain_symbols(ort, echo, name, argument, expected):
    symbol = getattr(ort.library, f"OrtSessionOptionsAppendExecutionProvider_{name}")
    symbol.restype = POINTER
    assert echo(lambda options: ort.check(symbol(POINTER(options), argument))) == expected
    with fails(K.INVALID_ARGUMENT, "options"):
        ort.check(symbol(None, argument))


def test_by_name(echo):
    keys, values = ["colour", "use_arena"], ["a:b,c", "1"]
    assert echo("", "XNNPACK", keys, values, 1) == "xnnpack colour=a:b,c"
    assert echo("", "DnnlExecutionProvider", keys, values, 2) == "onednn colour=a:b,c"
    assert echo("_VitisAI", keys, values, 1) == "vitisai colour=a:b,c"
    said = echo("_OpenVINO_V2", ["device_type"], ["CPU_FP32"], 1)
    assert said == "openvino device_type=CPU precision=FP32"


def test_gpu_structs(ort, echo):
    given = CUDA(device_id=1, gpu_mem_limit=99, user_compute_stream=STREAM)
    assert echo("_CUDA", given) == "cuda device_id=1 gpu_mem_limit=99"
    given = CUDA(gpu_mem_limit=99, default_memory_arena_cfg=ort.CreateArenaCfg(55, -1, -1, -1))
    assert echo("_CUDA", given) == "cuda gpu_mem_limit=55"
    given = CUDA(has_user_compute_stream=1, user_compute_stream=STREAM)
    assert echo("_CUDA", given) == "cuda has_user_compute_stream=1 user_compute_stream=4096"
    said = echo("_ROCM", ROCM(has_user_compute_stream=1, enable_hip_graph=1))
    assert said == "rocm enable_hip_graph=1 has_user_compute_stream=1 user_compute_stream=0"
    assert echo("_MIGraphX", (c.c_int * 2)(3, 1)) == "migraphx device_id=3 migraphx_fp16_enable=1"


def test_tensorrts_struct(echo):
    given = TENSORRT(trt_max_workspace_size=7, trt_fp16_enable=1, trt_engine_cache_path=b"here")
    assert echo("_TensorRT", given) == "tensorrt trt_fp16_enable=1 trt_max_workspace_size=7"
    given = TENSORRT(trt_engine_cache_enable=1, trt_engine_cache_path=b"here")
    said = echo("_TensorRT", given)
    assert said == "tensorrt trt_engine_cache_enable=1 trt_engine_cache_path=here"
    # What the plugin cannot do is an error, and is not dropped on the way.
    assert '"trt_int8_enable"' in echo("_TensorRT", TENSORRT(trt_int8_enable=1))


def test_openvinos_struct(echo):
    assert echo("_OpenVINO", OPENVINO()) == "openvino"
    given = OPENVINO(device_type=b"GPU_FP16", device_id=b"GPU.1", num_of_threads=3, cache_dir=b"c")
    said = echo("_OpenVINO", given)
    assert said == "openvino cache_dir=c device_type=GPU.1 num_of_threads=3 precision=FP16"
    assert '"context"' in echo("_OpenVINO", OPENVINO(context=STREAM))


@pytest.mark.parametrize(
    ("name", "append", "plugin"),
    [
        ("CANN", "_CANN", "cann"),
        ("CUDA", "_CUDA_V2", "cuda"),
        ("Dnnl", "_Dnnl", "onednn"),
        ("TensorRT", "_TensorRT_V2", "tensorrt"),
    ],
)
def test_objects(ort, echo, name, append, plugin):
    settings = getattr(ort, f"Create{name}ProviderOptions")()
    update = getattr(ort, f"Update{name}ProviderOptions")
    assert echo(append, settings) == plugin
    update(settings, ["colour", "device_id"], ["red", "1"], 2)
    update(settings, ["colour"], ["blue"], 1)
    with fails(K.INVALID_ARGUMENT, "NULL"):
        update(settings, ["colour", None], ["green", None], 2)
    text = getattr(ort, f"Get{name}ProviderOptionsAsString")(settings, ort.allocator())
    assert ort.take_text(text) == "colour=blue;device_id=1"
    assert echo(append, settings) == f"{plugin} colour=blue device_id=1"


@pytest.mark.parametrize("name", ["CUDA", "TensorRT"])
def test_a_stream_by_address(ort, echo, name):
    settings, key = getattr(ort, f"Create{name}ProviderOptions")(), "user_compute_stream"
    get = getattr(ort, f"Get{name}ProviderOptionsByName")
    update = getattr(ort, f"Update{name}ProviderOptionsWithValue")
    assert get(settings, key) is None
    update(settings, key, STREAM)
    assert get(settings, key) == STREAM
    assert echo(f"_{name}_V2", settings) == f"{name.lower()} has_{key}=1 {key}=4096"
    with fails(K.INVALID_ARGUMENT, '"other"'):
        update(settings, "other", STREAM)


def test_an_arena_by_address(ort, echo):
    settings, arena = ort.CreateCUDAProviderOptions(), ort.CreateArenaCfg(55, -1, -1, -1)
    ort.UpdateCUDAProviderOptionsWithValue(settings, "default_memory_arena_cfg", arena)
    assert echo("_CUDA_V2", settings) == "cuda gpu_mem_limit=55"


def test_rocms_object_is_its_struct(ort, echo):
    handle = ort.CreateROCMProviderOptions()
    rocm = ROCM.from_address(handle)

    def update(**pairs):
        ort.UpdateROCMProviderOptions(handle, [*pairs], [*pairs.values()], len(pairs))

    assert rocm.gpu_mem_limit == 2**64 - 1
    update(device_id="2", user_compute_stream="4096", arena_extend_strategy="kSameAsRequested")
    for pairs, words in (
        ({"device_id": "3", "zest": "1"}, "gpu_mem_limit"),
        ({"gpu_mem_limit": "-1"}, '"-1"'),
        ({"arena_extend_strategy": "2"}, "kNextPowerOfTwo"),
    ):
        with fails(K.INVALID_ARGUMENT, words):
            update(**pairs)
    assert (rocm.device_id, rocm.user_compute_stream, rocm.has_user_compute_stream) == (2, 4096, 1)
    text = ort.take_text(ort.GetROCMProviderOptionsAsString(handle, ort.allocator()))
    assert text.startswith("arena_extend_strategy=kSameAsRequested;device_id=2;")


@pytest.mark.usefixtures("echo")
def test_the_current_gpu_is_the_cuda_plugins(ort):
    ort.SetCurrentGpuDeviceId(2)
    with fails(K.INVALID_ARGUMENT, "no device 9"):
        ort.SetCurrentGpuDeviceId(9)
    assert ort.GetCurrentGpuDeviceId() == 2


def test_a_provider_without_a_device_is_refused_at_once(ort, tmp_path, monkeypatch):
    name = "fails_in_list_devices"
    shutil.copy(BUILD / "tests/plugins/broken/libtenon_sickly.so", tmp_path / f"libtenon_{name}.so")
    monkeypatch.setenv("TENON_PLUGIN_PATH", str(tmp_path))
    with fails(K.INVALID_ARGUMENT, "it was asked to fail"):
        ort.SessionOptionsAppendExecutionProvider(ort.options(), name, [], [], 0)


def test_a_choice_that_the_environment_replaces_is_not_checked(echo, monkeypatch):
    monkeypatch.setenv("TENON_PROVIDERS", "cpu")
    assert echo("", "Nonsense", [], [], 0) == "no error"
