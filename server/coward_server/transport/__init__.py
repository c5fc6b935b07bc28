"""The gRPC side: the port, its calls, and who may make them."""
