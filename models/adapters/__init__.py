"""peft adapters: the bundled ones, their cards, and attaching one to its base model."""
