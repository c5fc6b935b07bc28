"""The model that leaves a federation: its file, a peft adapter, and using either."""
