"""What real sites get from a federation, beside what they could have had without it."""

from dataclasses import replace

import torch

from coward.inputs.tables import Table
from coward.states import State
from coward.training import accuracy
from coward.training.local import LocalTraining
from coward_lab.simulator.environment import Environment
from coward_lab.simulator.real_sites import pooled


def compare(environment: Environment, final: State) -> dict[str, dict[str, float]]:
    """Each site's accuracy with each of its three models, measured as `coward join` does."""
    network, experiment = environment.network, environment.experiment
    recipe = replace(experiment.training, head_factor=environment.head_factor)
    found: dict[str, dict[str, float]] = {"site_alone": {}, "site_shared": {}, "site_own": {}}
    for name, site in environment.real_sites.items():
        torch.manual_seed(environment.site_seed(name))
        local = LocalTraining(
            network=network, data=site.train, held_out=site.test, recipe=recipe, rounds=experiment.rounds
        )
        network.load(final)
        with environment.as_exported():
            found["site_shared"][name] = accuracy(network, site.test)
        for model, start in (("own", final), ("alone", environment.first_state)):
            network.load(start)
            if figures := local.run(model, keeps_start=model == "own").figures:
                found[f"site_{model}"][name] = figures.metrics["accuracy"]
    return found


def pooled_regression(environment: Environment) -> dict[str, float]:
    """For a table: the accuracy of a logistic regression on all sites' rows together, which no federation may have."""
    from sklearn.compose import make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    if not isinstance(table := environment.task.kind, Table):
        return {}
    coded = [place for place, column in enumerate(table.columns) if column.categories]
    numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    features = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), coded), remainder=numbers)
    sites = environment.real_sites.values()
    train, test = pooled(site.train for site in sites), pooled(site.test for site in sites)
    model = make_pipeline(features, LogisticRegression(max_iter=1000)).fit(train.inputs.numpy(), train.labels.numpy())
    with environment.as_exported():
        shared = accuracy(environment.network, test)
    return {"pooled_regression": model.score(test.inputs.numpy(), test.labels.numpy()), "accuracy_exported": shared}
