"""Speaks without noise, with piper-tts. Arguments: voice, its settings, text."""

import sys

import numpy as np
from piper import PiperVoice, SynthesisConfig

voice, settings, text = sys.argv[1:]
calm = SynthesisConfig(noise_scale=0, noise_w_scale=0)
chunks = list(PiperVoice.load(voice, settings).synthesize(text, calm))
samples = np.concatenate([chunk.audio_float_array for chunk in chunks])
print(f"{len(samples) / chunks[0].sample_rate:.2f} s of speech")
print(*samples)
