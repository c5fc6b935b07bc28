"""Writes the Python stubs for federation.proto: `python proto/generate.py [FOLDER]`."""

import sys
from pathlib import Path

from grpc_tools import protoc

HERE = Path(__file__).resolve().parent

if __name__ == "__main__":
    folder = sys.argv[1] if len(sys.argv) > 1 else HERE
    outputs = [f"--{kind}_out={folder}" for kind in ("python", "pyi", "grpc_python")]
    # Mapped into the package, so that the generated modules import each other by their full names.
    sys.exit(protoc.main(["protoc", f"-Icoward_proto={HERE}", *outputs, "coward_proto/federation.proto"]))
