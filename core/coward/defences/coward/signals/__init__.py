"""The signals, each from sketches to a score: the higher, the more suspicious. A new one is a file and a line here."""

from coward.defences.coward.config import Config
from coward.defences.coward.signals import collision, direction, target, values
from coward.defences.coward.signals.signal import Signal, Traits

ALL = (target.SIGNAL, values.SIGNAL, direction.SIGNAL, collision.SIGNAL)


def faults(traits: Traits, config: Config) -> dict[str, str]:
    """For each signal: nothing if it fits this model, or else why not."""
    return {signal.name: signal.unfit(traits) if config.uses(signal.name) else "it is switched off" for signal in ALL}


def at_work(traits: Traits, config: Config) -> list[Signal]:
    """None, if all that fit follow a permanent site. They could accuse it for a round, and never keep it out."""
    found = faults(traits, config)
    fitting = [signal for signal in ALL if not found[signal.name]]
    return fitting if traits.in_a_crowd or not all(signal.follows_site for signal in fitting) else []
