"""The inference engine, which computes each distinct prompt prefix once.

`tree` assigns a KV cache slot to each token, `packed_batch` concatenates the uncached tokens of
several prompts, `attention_plan` tiles their attention where `flash_attention` does not apply, and
`forward` runs the model on them.
"""
