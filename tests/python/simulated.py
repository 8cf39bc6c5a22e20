"""Sessions on the simulated device (tests/plugins/simulated), and what its log says of them."""

import collections
import gc

import tenon

COPIES = ("upload", "download", "copy")
WAITS = ("synchronize", "wait_for_event")


class Simulator:
    """All the providers that it makes write to one log."""

    def __init__(self, log):
        self._log = log
        self._log.touch()
        self._read = 0

    def provider(self, **options):
        return "simulated", {"log": self._log, **options}

    def load(self, model, *providers, optimize=True, threads=1, **options):
        """With no providers, `options` are those of one simulated device."""
        settings = tenon.SessionOptions(intra_op_num_threads=threads)
        if not optimize:
            settings.graph_optimization_level = tenon.GraphOptimizationLevel.ORT_DISABLE_ALL
        providers = providers or [self.provider(**options)]
        return tenon.InferenceSession(model.SerializeToString(), settings, providers)

    def lines(self):
        """The lines since this was last called."""
        with self._log.open() as log:
            log.seek(self._read)
            lines = log.read().splitlines()
            self._read = log.tell()
        return lines

    def calls(self):
        """How many of those lines are of each kind."""
        return collections.Counter(line.split()[0] for line in self.lines())

    def check_clean(self):
        """Once the sessions are gone: no rule was broken, and all that was made was released."""
        if self._unreleased():
            gc.collect()
        lines = self._log.read_text().splitlines()
        assert [line for line in lines if line.startswith("breach")] == []
        assert self._unreleased() == {}

    def _unreleased(self):
        calls = collections.Counter(line.split()[0] for line in self._log.read_text().splitlines())
        pairs = {"allocate": "free", "create_stream": "release_stream"}
        pairs["create_event"] = "release_event"
        left = {make: calls[make] - calls[release] for make, release in pairs.items()}
        return {make: count for make, count in left.items() if count}
