"""Every name that the README, the manual and the examples have shown. Programs rely on them, so the lists only grow."""

import inspect
from dataclasses import fields
from pkgutil import resolve_name

import numpy as np
import pytest
import typer
from prometheus_client.parser import text_string_to_metric_families

from coward_cli.main import app
from coward_lab.simulator.grid import read_grid
from coward_server.config.settings import Settings

IMPORTS = {
    "coward": "Coward CowardError InputError Task Verdict load",
    "coward.data": "Shard Shard.parse load_images",
    "coward.defence": "Method Method.plant Method.measure Method.judge Method.combine",
    "coward.defences.rivals.peers": "Comparison PeerMethod PeerMethod.describe PeerMethod.compare PeerMethod.update",
    "coward.integrations.flower": "CowardStrategy",
    "coward.network": "Network Network.load Network.state",
    "coward.recipe": "Recipe",
    "coward.rounds": "run_round",
    "coward.states": "State StateView",
    "coward.task_keys": "read_classes",
    "coward.tasks": "load_task",
    "coward.training": "accuracy train",
    "coward_client": "connect Federation.build_task Federation.rounds Round.submit",
    "coward_lab.attacks.stage": "Stage Turn Turn.update Turn.set_update",
    "coward_lab.attacks.vanilla": "Vanilla Vanilla.backdoor Vanilla.train",
    "coward_lab.demo.attacker": "main",
    "coward_lab.demo.staging": "stage",
    "coward_lab.triggers.base": "Backdoor Drawn Trigger whitened",
}
ARGUMENTS = {
    "coward:Coward": "model input_shape num_classes key profile preprocess planting_images planting_labels device "
    "server_step example loss local_layers",
    "coward:Coward.plant": "state",
    "coward:Coward.inspect": "states",
    "coward:Coward.score": "name state",
    "coward:Coward.decide": "evidence excluded",
    "coward:Coward.aggregate": "states verdicts weights",
    "coward:Coward.withdraw": "name state",
    "coward:Coward.clean": "state images",
    "coward:Coward.state_dict": "self",
    "coward:Coward.load_state_dict": "state",
    "coward:Coward.condition.fget": "self",
    "coward:Coward.doubts.fget": "self",
    "coward:Task": "model input_shape classes preprocess example loss",
    "coward:Task.network": "device",
    "coward:Verdict": "flagged reason scores thresholds suspected_class calibrated withdrawn",
    "coward.data:load_images": "name shape classes split shard",
    "coward.tasks:load_task": "classes image_size",
    "coward.training:train": "rate",
    "coward_client:connect": "retry_seconds save stay",
    "coward_client:Federation.rounds": "model class_counts",
    "coward_client:Round": "number config",
    "coward_client:Round.submit": "num_examples loss recall metrics privacy",
}
COMMANDS = {
    "": "--version --json-logs --install-completion",
    "backup": "",
    "check": "--task --data --set",
    "demo": "--defence --seed --out",
    "events": "--json",
    "explain": "--json",
    "export": "--round --raw --data --unhealed --adapter",
    "init": "--task --set --sites-from",
    "invite": "--out --replace",
    "join": "--data --task --save --no-evaluate --shard --seed --threads --check --retry-seconds --heartbeat-file "
    "--max-epochs --max-memory-gb --workers --stay --save-own --hold-out --share-statistics --epsilon --delta",
    "predict": "--csv --json --task",
    "evaluate": "--data --json --task",
    "list": "",
    "quarantine": "--reason",
    "release": "",
    "renew": "",
    "report": "--site --out",
    "revoke": "",
    "rollback": "--round",
    "serve": "--stay",
    "set": "",
    "simulate": "--out --set --only --ray --workers",
    "status": "--json",
    "survey": "--json",
    "trust": "--reason",
    "verdicts": "--site --round --json --csv",
    "withdraw": "--reason",
}
RECIPE = "epochs batch_size optimiser rate schedule momentum weight_decay augmentation"
SETTINGS = {
    "": """task model classes image_size initial_weights address listen metrics_address rounds clients_per_round quorum
        gather_seconds deadline_seconds pace_seconds linger_seconds defence false_positive_budget observe_only
        server_step weighting max_examples device update_bits ray_address seed validation_data planting_data
        keep_checkpoints max_site_series defence_options healing_rounds contribution_gb tune local_layers sample label
        max_tokens pixel_range patience compare labels columns categories ignore missing decimal_mark""",
    "training": f"{RECIPE} extra head_factor proximal class_weights class_prior fewest_batches",
    "quarantine": "flags rounds",
    "tls": "certificate private_key ca client_certificates",
    "paper": "images watermark_share label rate passes regularisation threshold trigger shift warp_strength",
}
EXPERIMENT_KEYS = {
    "": """task model classes image_size initial_weights data defence attack trigger attackers target rounds attack_from
        clients clients_per_round alpha variety seed planting_data update_bits probe study first_trigger first_target
        published device threads scale images test_images warm_epochs warm_rounds server_step defence_options
        warm_optimiser attack_options trigger_options quirks tune pretrain_on final_images sample label max_tokens
        sites first_attacker compare epsilon private_site""",
    "training": RECIPE,
    "attacker": "images epochs batch_size poisoned_share rate decay",
}
LISTED = """digits mnist emnist fashion-mnist cifar10 cifar100 pixel patch blend wanet semantic vanilla pgd neurotoxin
    chameleon replacement uniform dba nba guessing a3fl mirage 3dfed label-aiming norm-matching brief noise-masking
    subspace distilling search-evading statistics intermittent ramping cautious coward coward-paper none indicator
    multikrum foolsgold rflbat deepsight flame alignins mars median trimmed-mean norm-clipping rfa
    table rare-values words source-specific all-to-all clean-label dpot"""
METRICS = """round rounds finished clients_connected clients_admitted quorum defence_state watermark_strength
    model_accuracy client_loss class_recall observe_only round_updates updates client_flagged client_recent_flags
    client_connected client_quarantined client_score client_threshold round_phase_seconds transfer_bytes
    progress_timestamp_seconds round_allowance_seconds certificate_expiry_timestamp_seconds clients_unreported
    client_withdrawn healing_rounds model_balanced_accuracy model_auc round_retrying client_lowest_recall client_metric
    client_scored client_in_model client_trusted client_final_accuracy client_final_accuracy_bound
    client_final_loss"""


@pytest.mark.parametrize("module", IMPORTS)
def test_imports(module):
    assert all(resolve_name(f"{module}:{name}") for name in IMPORTS[module].split())


@pytest.mark.parametrize("call", ARGUMENTS)
def test_arguments(call):
    assert set(ARGUMENTS[call].split()) <= inspect.signature(resolve_name(call)).parameters.keys()


@pytest.mark.parametrize("name", COMMANDS)
def test_commands_and_their_flags(name):
    program = typer.main.get_command(app)
    parameters = (program.commands[name] if name else program).params
    assert set(COMMANDS[name].split()) <= {flag for item in parameters for flag in (*item.opts, *item.secondary_opts)}


@pytest.mark.parametrize("table", SETTINGS)
def test_settings(table):
    settings = Settings.check({"task": "digits"}).model_dump()
    assert set(SETTINGS[table].split()) <= (settings[table] if table else settings).keys()


@pytest.mark.parametrize("table", EXPERIMENT_KEYS)
def test_experiment_keys(table):
    experiment = read_grid(None)[0].experiment
    known = fields(getattr(experiment, table) if table else experiment)
    assert set(EXPERIMENT_KEYS[table].split()) <= {item.name for item in known}


def test_tasks_attacks_triggers_and_defences(coward):
    assert set(LISTED.split()) <= set(coward("list").out.replace(",", " ").split())


def test_metrics(federation, tmp_path):
    np.savez(tmp_path / "held-out.npz", x=np.zeros((10, 8, 8)), y=np.arange(10))
    rig = federation(defence="coward", rounds=1, clients_per_round=1, validation_data=tmp_path / "held-out.npz")
    rig.site("a")
    rig.serve("--stay")
    rig.wait_for_round(1)
    exported = {family.name for family in text_string_to_metric_families(rig.scrape())}
    assert {f"coward_{name}" for name in METRICS.split()} <= exported
