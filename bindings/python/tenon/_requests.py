"""The providers that a program asks for, and onnxruntime's names for them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TypeAlias

from tenon._errors import InvalidArgument

Providers: TypeAlias = Sequence[str | tuple[str, Mapping[str, object]]]
ProviderOptions: TypeAlias = Sequence[Mapping[str, object] | None]
Request: TypeAlias = tuple[str, dict[str, str]]

# In its order of preference.
ORT_NAMES = {
    "onednn" if name == "Dnnl" else name.lower(): f"{name}ExecutionProvider"
    for name in ("Tensorrt", "CUDA", "MIGraphX", "ROCM", "OpenVINO", "Dnnl", "CPU")
}
GPU_PROVIDERS = ("tensorrt", "cuda", "migraphx", "rocm")


def plugin_name(provider: str) -> str:
    name = provider.lower().removesuffix("executionprovider")
    return "onednn" if name == "dnnl" else name


def as_texts(options: Mapping[str, object] | None) -> dict[str, str]:
    if not isinstance(options, Mapping | None):
        raise InvalidArgument(f"expected a provider's options as a dict, found {options!r}")
    return {str(key): str(value) for key, value in (options or {}).items()}


def read_requests(providers: Providers | None, options: ProviderOptions | None) -> list[Request]:
    """A repetition is dropped. One provider with other options is another device's."""
    if providers is None:
        return []
    if isinstance(providers, str):
        raise InvalidArgument(f"providers: expected a list of names, found {providers!r}")
    providers = list(providers)
    if options is None:
        options = [None] * len(providers)
    if isinstance(options, Mapping) or len(options) != len(providers):
        raise InvalidArgument(
            f"provider_options: expected a list with an entry for each of {len(providers)} "
            f"providers, found {options!r}"
        )
    requests: list[Request] = []
    for provider, more in zip(providers, options, strict=True):
        match provider:
            case str(name):
                request = name, as_texts(more)
            case (str(name), paired):
                request = name, as_texts(paired) | as_texts(more)
            case _:
                raise InvalidArgument(
                    f"providers: expected a name or (name, options), found {provider!r}"
                )
        if all(
            (plugin_name(one), given) != (plugin_name(name), request[1]) for one, given in requests
        ):
            requests.append(request)
    return requests
