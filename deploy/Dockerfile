# One image for the server and the sites. Its build context is the repository's root.
ARG BASE_IMAGE=python:3.13.14-slim-trixie
FROM ${BASE_IMAGE}

ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore PYTHONUNBUFFERED=1
WORKDIR /opt/coward

# PyTorch's own index of CPU builds. Left empty, pip's default index gives the CUDA build.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
COPY constraints.txt ./
RUN python -m pip install ${TORCH_INDEX:+--index-url "$TORCH_INDEX"} $(grep -E '^torch(vision)?==' constraints.txt)

# The other dependencies come before the source, so that a change to the code reuses these layers.
# EXTRAS names any of hub, medical and privacy, between spaces.
ARG EXTRAS=
COPY pyproject.toml ./
RUN python -c 'import sys, tomllib; project = tomllib.load(open("pyproject.toml", "rb"))["project"]; \
print(*sum(map(project["optional-dependencies"].get, sys.argv[1:]), project["dependencies"]), sep="\n")' $EXTRAS \
        > requirements.txt \
    && python -m pip install --constraint constraints.txt --requirement requirements.txt hatchling

# An empty volume takes the owner of the folder that it is mounted on, so each mount point is made here.
RUN useradd --uid 1000 --non-unique --no-create-home --home-dir /tmp coward \
    && install -d -o coward /federation /site /task $(seq -f /sites/site-%g 6) \
    && install -d -m 1777 /state \
    && install -d -o 65534 -g 65534 /prometheus

COPY . ./
RUN python -m pip install --no-deps --no-build-isolation --force-reinstall .

# torch asks for the user's name and home, which a user id from the host does not have here.
# matplotlib keeps its list of fonts in a folder that the user must be able to write.
ENV USER=coward HOME=/tmp MPLCONFIGDIR=/tmp/matplotlib
USER 1000
WORKDIR /task
ENTRYPOINT ["coward"]
CMD ["--help"]
