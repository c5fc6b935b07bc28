import time

from flwr.app import ArrayRecord, Context
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp.strategy import FedAvg
from safetensors.torch import load_file

app = ServerApp()


def note(number: int, arrays: ArrayRecord) -> None:
    print("round starts", time.time(), flush=True)


@app.main()
def main(grid: Grid, context: Context) -> None:
    sites, rounds = (int(context.run_config[key]) for key in ("sites", "rounds"))
    strategy = FedAvg(fraction_evaluate=0, min_available_nodes=sites, min_train_nodes=sites)
    state = load_file(str(context.run_config["state"]))
    strategy.start(grid, ArrayRecord(state), num_rounds=rounds, evaluate_fn=note)
