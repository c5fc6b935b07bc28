import sys
from pathlib import Path

from nvflare.app_opt.pt.recipes.fedavg import FedAvgRecipe
from nvflare.recipe import PocEnv

sites, rounds = map(int, sys.argv[1:])
recipe = FedAvgRecipe(
    model={"class_path": "echo_model.Model"},
    min_clients=sites,
    num_rounds=rounds,
    train_script="echo_site.py",
    train_args=str(Path("starts.log").resolve()),
)
recipe.add_server_file("echo_model.py")
recipe.execute(PocEnv(num_clients=sites)).get_result()
