import sys
import time
from pathlib import Path

from nvflare import client

client.init()
while client.is_running():
    model = client.receive()
    if client.get_site_name() == "site-1":
        with Path(sys.argv[1]).open("a") as log:
            log.write(f"round starts {time.time()}\n")  # NVFlare takes over print
    client.send(client.FLModel(params=model.params, meta={"NUM_STEPS_CURRENT_ROUND": 1}))
