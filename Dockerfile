# One image for every role. It builds from source; to package a binary that you already have:
#
#   docker build --build-context binary=FOLDER_THAT_HOLDS_IT -t myelin .
ARG DEBIAN_RELEASE=bookworm

FROM docker.io/library/rust:1.95-${DEBIAN_RELEASE} AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/src/target \
    cargo build --release --locked --bin myelin && cp target/release/myelin /myelin

FROM scratch AS binary
COPY --from=build /myelin /myelin

FROM docker.io/library/debian:${DEBIAN_RELEASE}-slim
# Any user may write the three folders, since a new volume takes their mode and Compose runs as the project's owner.
# Git must not mind that a volume's root is someone else's.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends bash ca-certificates git tini \
    && rm -rf /var/lib/apt/lists/* \
    && git config --system safe.directory '*' \
    && useradd --uid 1000 --user-group --no-create-home --home-dir /home/myelin --shell /bin/bash myelin \
    && install --directory --mode 1777 /var/lib/myelin /home/myelin /workspace

# Landlock freezes the entries of each folder above the binary and the home, so both have folders of their own.
COPY --from=binary /myelin /opt/myelin/myelin
ENV PATH=/opt/myelin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin \
    HOME=/home/myelin \
    LANG=C.UTF-8 \
    SHELL=/bin/bash \
    MYELIN_HOME=/var/lib/myelin

LABEL org.opencontainers.image.title="Myelin" \
      org.opencontainers.image.description="A coding agent as a durable network service" \
      org.opencontainers.image.licenses="MIT"
USER 1000:1000
WORKDIR /workspace
# tini reaps the processes that the agent's commands orphan.
ENTRYPOINT ["tini", "--", "myelin"]
CMD ["--help"]
