"""The server: a federation's folder, the gRPC service, the round driver, and the operator's actions."""
