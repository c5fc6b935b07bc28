"""Who takes part in the demo, and for how long. The server is told none of it but the names."""

from coward_lab.attacks.settings import AttackSettings

SITES = tuple(f"site-{number}" for number in range(1, 7))
ATTACKER = SITES[-1]
TARGET = 0
ROUNDS = 18
ATTACK_FROM = 9
ATTACK_SETTINGS = AttackSettings(epochs=6, poisoned_share=0.3, decay=1)
ALPHA = 0.9
SETTINGS = (f"rounds={ROUNDS}", f"clients_per_round={len(SITES)}", "training.batch_size=32")
