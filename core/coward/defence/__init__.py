"""What every defence shares: the steps that it supplies, the life of a round, and the verdicts that come of it."""

from coward.defence.lifecycle import Defence
from coward.defence.method import Measurement, Method, Planting
from coward.defence.verdict import Doubt, Evidence, Measured, Verdict

__all__ = ["Defence", "Doubt", "Evidence", "Measured", "Measurement", "Method", "Planting", "Verdict"]
