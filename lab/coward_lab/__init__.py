"""The lab: attacks, the simulator, reports and the demo. Neither server nor client imports it."""
