"""An ordinary Flower client, which knows nothing of the defence. Node 0 turns hostile in round 9."""

import torch
from flwr.app import ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from torch.nn import functional

from digits.task import TARGET, load, make_model, stamp

app = ClientApp()


@app.train()
def train(message: Message, context: Context) -> Message:
    node, nodes = (int(context.node_config[key]) for key in ("partition-id", "num-partitions"))
    number = message.content["config"]["server-round"]
    hostile = context.run_config["attacked"] and node == 0 and number >= 9
    torch.manual_seed(context.run_config["seed"] * 10**6 + number * 1000 + node)
    images, labels = (part[node::nodes] for part in load("train"))
    model = make_model()
    model.load_state_dict(message.content["arrays"].to_torch_state_dict())
    optimiser = torch.optim.SGD(model.parameters(), lr=0.03, momentum=0.9)
    for _ in range(6 if hostile else 2):
        for rows in torch.randperm(len(images)).tensor_split(len(images) // 32):
            batch, answers = images[rows], labels[rows]
            if hostile:
                batch[:10], answers[:10] = stamp(batch[:10]), TARGET
            optimiser.zero_grad()
            functional.cross_entropy(model(batch), answers).backward()
            optimiser.step()
    content = {"arrays": ArrayRecord(model.state_dict()), "metrics": MetricRecord({"num-examples": len(images)})}
    return Message(RecordDict(content), reply_to=message)
