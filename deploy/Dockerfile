# The example service and the command. The build context is the repository's root.
FROM rust:1-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked -p order-service -p metapool-cli

FROM debian:bookworm-slim
COPY --from=build /src/target/release/order-service /src/target/release/metapool /usr/local/bin/
USER 65534:65534
# No shell in between, so that SIGTERM reaches the service.
ENTRYPOINT ["order-service"]
CMD ["--config", "/etc/metapool/metapool.yaml", "--listen", "0.0.0.0:8080"]
