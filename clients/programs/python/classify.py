"""Tells the mood of texts, with a pipeline of Optimum's. Arguments: model, texts."""

import sys

from optimum.onnxruntime import pipeline

results = pipeline("text-classification", sys.argv[1])(sys.argv[2:], top_k=None)
print(*(ranked[0]["label"] for ranked in results))
print(*(entry["score"] for ranked in results for entry in ranked))
