"""Sessions on the emulated GPU (tests/plugins/emulated), and what it has counted."""

import collections
import ctypes
import gc
import os

from harness import assert_same, make_session

# Emulation is slow, so by default some suites run a sample. `scripts/test --full` sets this.
EVERY_CASE = os.environ.get("TENON_GPU_CASES") == "all"
COUNTED = (
    *("objects", "launches", "recordings", "replays", "host copies", "device copies", "engines"),
    *("cublas", "cublas in tf32", "cudnn", "cudnn in tf32"),
)


class Emulator:
    """`device` is the one that its sessions use: 0 has warps of 32, and 1 of 64."""

    def __init__(self, plugins, device):
        self.device = device
        self.stand_ins = plugins / "stand_ins"
        self._machine = ctypes.CDLL(plugins / "elsewhere/libemulated_gpu.so")
        self._machine.EmulatedCount.restype = ctypes.c_int64
        self._machine.EmulatedCreateStream.restype = ctypes.c_void_p
        self._objects = self._count("objects")
        self._seen = collections.Counter()
        self.counts()

    def provider(self, name="emulated", **options):
        return name, {"device": self.device, **options}

    def load(self, model, *, optimize=True, **options):
        """Unless `options` say otherwise, nothing may fall back to the CPU."""
        provider = self.provider(**{"fallback": False, **options})
        return make_session(model, optimize=optimize, providers=[provider])

    def check(self, model, feeds, expected, *, rtol=1e-5, atol=1e-6, **options):
        """Without and with optimisation. Gives the optimised session."""
        for optimize in (False, True):
            session = self.load(model, optimize=optimize, **options)
            for actual, wanted in zip(session.run(None, feeds), expected, strict=True):
                assert_same(actual, wanted, rtol=rtol, atol=atol)
        return session

    def create_stream(self):
        return self._machine.EmulatedCreateStream()

    def counts(self):
        """What has happened since this was last called."""
        before = self._seen
        self._seen = collections.Counter({what: self._count(what) for what in COUNTED})
        return self._seen - before

    def check_clean(self):
        """Once the sessions are gone, so are their memory, streams, events and recordings."""
        if self._count("objects") > self._objects:
            gc.collect()
        assert self._count("objects") <= self._objects

    def _count(self, what):
        return self._machine.EmulatedCount(what.encode())
