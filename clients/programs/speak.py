"""Speaks phonemes with sherpa-onnx, without noise. Arguments: voice, symbols, phonemes."""

import sys

import sherpa_onnx

voice, symbols, phonemes = sys.argv[1:]
vits = sherpa_onnx.OfflineTtsVitsModelConfig(
    model=voice, tokens=symbols, noise_scale=0, noise_scale_w=0
)
model = sherpa_onnx.OfflineTtsModelConfig(vits=vits, num_threads=2)
request = sherpa_onnx.GenerationConfig()
request.phoneme_codepoints = [[ord(symbol) for symbol in phonemes]]
audio = sherpa_onnx.OfflineTts(sherpa_onnx.OfflineTtsConfig(model=model)).generate("-", request)
print(f"{len(audio.samples) / audio.sample_rate:.2f} s of speech")
print(*audio.samples)
