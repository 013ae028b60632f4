# From the repository's root: docker build --file docker/Dockerfile --tag driftline .
FROM rust:1.95-bookworm AS build
# hadolint ignore=DL3008
RUN apt-get update && apt-get install --yes --no-install-recommends python3-pip && rm -r /var/lib/apt/lists
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/source/target \
    scripts/package /package \
    && mkdir /opt/driftline \
    && tar --extract --file /package/*.tar.gz --strip-components=1 --directory /opt/driftline

# It has the C++ library, zlib and the time zones, and a shell, without which ONNX Runtime 1.29 crashes.
FROM debian:bookworm-slim
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /opt/driftline /opt/driftline
RUN ln --symbolic /opt/driftline/driftline /usr/local/bin/ \
    && install --directory --owner=10001 --group=10001 --mode=700 /var/lib/driftline
USER 10001:10001
WORKDIR /var/lib/driftline
ENV DRIFTLINE_LOG_FORMAT=json
EXPOSE 9464
ENTRYPOINT ["driftline"]
CMD ["run", "--config", "/etc/driftline/config.toml", "--listen", "0.0.0.0:9464"]
