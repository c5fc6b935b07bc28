"""The models that Coward brings."""
