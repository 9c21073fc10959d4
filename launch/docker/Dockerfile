# From the top of the checkout: docker build -f launch/docker/Dockerfile -t lfd .
FROM python:3.11-slim-bookworm

# Rendering, for pixels and video. Debian keeps only the newest version of a package, so it cannot be pinned.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libegl1 libegl-mesa0 libgl1-mesa-dri libopengl0 \
    && rm -rf /var/lib/apt/lists/*

WORKDIR /opt/lfd
COPY requirements.in requirements.txt ./
RUN pip install --no-cache-dir --requirement requirements.in --constraint requirements.txt
COPY pyproject.toml README.md ./
COPY lfd lfd
RUN pip install --no-cache-dir --no-deps . && useradd --create-home --uid 1000 lfd

USER 1000
WORKDIR /home/lfd
# No shell in between: SIGTERM must reach lfd, and its status must be the container's.
ENTRYPOINT ["lfd"]
CMD ["--help"]
