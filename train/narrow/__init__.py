"""A narrow network on the frozen lower layers of a base model, exported as a LoRA adapter."""
