"""The server. `CowardStrategy` stands where `FedAvg` would."""

import secrets

import torch
from flwr.app import ArrayRecord, Context
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp.strategy import FedAvg

from coward import Coward
from coward.integrations.flower import CowardStrategy
from digits.task import TARGET, load, make_model, stamp

app = ServerApp()


@app.main()
def main(grid: Grid, context: Context) -> None:
    torch.manual_seed(context.run_config["seed"])
    model, options = make_model(), {"fraction_evaluate": 0, "min_available_nodes": 6, "min_train_nodes": 6}
    key = bytes.fromhex(context.run_config["key"]) or secrets.token_bytes(32)
    guard = Coward(model, input_shape=(1, 16, 16), num_classes=10, key=key)
    strategy = CowardStrategy(guard, **options) if context.run_config["defended"] else FedAvg(**options)
    result = strategy.start(grid, ArrayRecord(model.state_dict()), num_rounds=context.run_config["rounds"])

    model.eval().load_state_dict(result.arrays.to_torch_state_dict())
    images, labels = load("test")
    accuracy = (model(images).argmax(dim=1) == labels).float().mean()
    success = (model(stamp(images[labels != TARGET])).argmax(dim=1) == TARGET).float().mean()
    print(f"accuracy {accuracy:.3f}, attack success {success:.3f}")
