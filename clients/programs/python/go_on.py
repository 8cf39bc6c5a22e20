"""Continues a text, with Optimum's decoder and its I/O binding. Arguments: model, text."""

import sys

from optimum.onnxruntime import ORTModelForCausalLM
from transformers import AutoTokenizer

name, text = sys.argv[1:]
tokenizer = AutoTokenizer.from_pretrained(name)
model = ORTModelForCausalLM.from_pretrained(name, export=True, use_io_binding=True)
result = model.generate(
    **tokenizer(text, return_tensors="pt"),
    max_new_tokens=8,
    do_sample=False,
    output_logits=True,
    return_dict_in_generate=True,
)
print(repr(tokenizer.decode(result.sequences[0])))
print(*result.logits[-1].numpy().ravel())
