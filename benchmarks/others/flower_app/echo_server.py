import time

from flwr.app import ArrayRecord, Context
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp.strategy import FedAvg
from torchvision.models import resnet18

app = ServerApp()


def note(number: int, arrays: ArrayRecord) -> None:
    print("round starts", time.time(), flush=True)


@app.main()
def main(grid: Grid, context: Context) -> None:
    sites, rounds = (int(context.run_config[key]) for key in ("sites", "rounds"))
    strategy = FedAvg(fraction_evaluate=0, min_available_nodes=sites, min_train_nodes=sites)
    strategy.start(grid, ArrayRecord(resnet18(num_classes=10).state_dict()), num_rounds=rounds, evaluate_fn=note)
