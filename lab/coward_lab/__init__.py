"""The lab: attacks, triggers and the demo. It alone knows who attacks, and neither server nor client imports it."""
