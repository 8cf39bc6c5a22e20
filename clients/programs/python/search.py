"""Finds the nearest text, with fastembed and its worker processes. Arguments: folder, texts."""

import sys

import numpy as np
from fastembed import TextEmbedding

if __name__ == "__main__":
    folder, query, *texts = sys.argv[1:]
    name = "sentence-transformers/all-MiniLM-L6-v2"
    model = TextEmbedding(name, specific_model_path=folder)
    (wanted,) = model.query_embed(query)
    found = np.array(list(model.embed(texts, batch_size=1, parallel=2)))
    print(texts[np.argmax(found @ wanted)])
    print(*wanted, *found.ravel())
