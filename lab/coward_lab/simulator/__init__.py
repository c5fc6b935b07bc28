"""The simulator: the server's own round code, with sites that train in the same process. It needs no pydantic."""
