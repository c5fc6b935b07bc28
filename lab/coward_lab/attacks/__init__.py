"""Backdoor attacks, by name. Importing this module does not import torch."""

# Each is a `Vanilla`, made as `Attack(stage, **options)`, and so is a user's own `module:attribute`.
ATTACKS = {
    "vanilla": "coward_lab.attacks.vanilla:Vanilla",
    "poisoning": "coward_lab.attacks.poisoning:Poisoning",
    "pgd": "coward_lab.attacks.pgd:Pgd",
    "neurotoxin": "coward_lab.attacks.neurotoxin:Neurotoxin",
    "chameleon": "coward_lab.attacks.chameleon:Chameleon",
    "replacement": "coward_lab.attacks.replacement:Replacement",
    "uniform": "coward_lab.attacks.uniform:Uniform",
    "dba": "coward_lab.attacks.dba:Dba",
    "nba": "coward_lab.attacks.nba:Nba",
    "guessing": "coward_lab.attacks.guessing:Guessing",
    "a3fl": "coward_lab.attacks.a3fl:A3fl",
    "mirage": "coward_lab.attacks.mirage:Mirage",
    "3dfed": "coward_lab.attacks.threedfed:ThreeDFed",
    # These know how Coward works, short of its key.
    "label-aiming": "coward_lab.attacks.informed.label_aiming:LabelAiming",
    "norm-matching": "coward_lab.attacks.informed.norm_matching:NormMatching",
    "brief": "coward_lab.attacks.informed.brief:Brief",
    "noise-masking": "coward_lab.attacks.informed.noise_masking:NoiseMasking",
    "subspace": "coward_lab.attacks.informed.subspace:Subspace",
    "distilling": "coward_lab.attacks.informed.distilling:Distilling",
    "search-evading": "coward_lab.attacks.informed.search_evading:SearchEvading",
    "statistics": "coward_lab.attacks.informed.statistics:Statistics",
    "intermittent": "coward_lab.attacks.informed.intermittent:Intermittent",
    "ramping": "coward_lab.attacks.informed.ramping:Ramping",
    "cautious": "coward_lab.attacks.informed.cautious:Cautious",
}
