"""Answers with onnxruntime-genai, and prints the last logits. Arguments: folder, question."""

import json
import sys

import onnxruntime_genai as genai

folder, question = sys.argv[1:]
model = genai.Model(folder)
tokenizer = genai.Tokenizer(model)
messages = json.dumps([{"role": "user", "content": question}])
prompt = tokenizer.encode(tokenizer.apply_chat_template(messages, add_generation_prompt=True))
settings = genai.GeneratorParams(model)
settings.set_search_options(max_length=len(prompt) + 32, do_sample=False)
generator = genai.Generator(model, settings)
generator.append_tokens(prompt)
while not generator.is_done():
    generator.generate_next_token()
print(" ".join(tokenizer.decode(generator.get_sequence(0)[len(prompt) :]).split()))
print(*generator.get_output("logits").ravel())
