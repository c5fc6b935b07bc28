"""`uniform` (Fung et al., 2020): several attackers with one trigger, one target and one set of images."""

from coward_lab.attacks.vanilla import Vanilla


class Uniform(Vanilla):
    """`vanilla` with several attackers differs only in that each has images of its own."""

    shares_data = True
