"""Every number that the decision depends on."""

from dataclasses import dataclass, field

from coward.defence.registry import DEFAULT_BUDGET

FEW_SITES = 3  # below this, a round's own median may be an attacker's


@dataclass(frozen=True, kw_only=True)
class Parameters:
    budget: float = DEFAULT_BUDGET
    """The share of honest updates to flag, at most."""
    least_scales: dict[str, float] = field(
        default_factory=lambda: {"collision": 0.18, "direction": 0.08, "opposition": 0.15, "contribution": 0.09}
    )
    """Of each signal's log score. Sites that happen to agree must not narrow the margin to nothing."""
    prior_sites: int = 25
    """Among this many sites, the scale that their scores show counts as much as the least one."""
    tail: int = 12
    """The degrees of freedom of honest z-scores, once there are as many of them. Fewer widen the margin."""
    pair_tail: int = 4
    """The same between two sites. One peer says little of what is ordinary, however often it is seen."""
    window: int = 100
    """The count of recent updates from which a scale is estimated."""
    widest_offset: float = 8.0
    """In scales: how far a permanent site may always lie above the others."""
    fade: float = 0.7
    """What a site's offset and its record keep from one of its rounds to the next."""
    short_sum: float = 8.0
    """The margin of a sum of n updates is wider by this over n squared."""
    permanent_sum: float = 0.3
    """The same among permanent sites. A pretrained model learns a backdoor within three rounds, and after that
    the poisoner has nothing new to send."""
    forgotten: float = 3.0
    """Times the widest offset: how far apart a site may lie once the model has lost what it learned from it."""
    record: float = 1.15
    """A record above this flags the update."""
    naming: float = 1.5
    """A record above this names the site. It takes three or four rounds."""
    ordinary: float = 0.5
    """Times the margin. An update below it joins the reference."""
    returning: float = 0.4
    """Times the margin. A named site comes back once its contribution is below this, and all else is ordinary. Late
    in a run its peers' scores rise, and a poisoner that never stopped can lie only half the margin above them."""
    relapse: float = 0.8
    """What a site keeps of its contribution's margin each time that it is named, down to the ordinary one. So a
    poisoner gains little by behaving until it is let back in. The margin recovers as the sum fades."""
