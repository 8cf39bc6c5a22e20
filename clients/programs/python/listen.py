"""Finds speech, with silero-vad. Argument: a .npy file of samples at 16 kHz."""

import sys

import numpy as np
import torch
from silero_vad import get_speech_timestamps, load_silero_vad

samples = torch.from_numpy(np.load(sys.argv[1]))
model = load_silero_vad(onnx=True)
spans = get_speech_timestamps(samples, model, return_seconds=True)
print(*(f"speech from {span['start']} to {span['end']} s" for span in spans), sep=", ")
print(*model.audio_forward(samples, 16000).numpy().ravel())
