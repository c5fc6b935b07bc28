"""Published defences, as their papers describe them. The server and the simulator can run any of them."""
