# From the repository's root: docker build -f deploy/Dockerfile -t conrecon .
# For Open Recon, add: --target open-recon --build-arg METADATA="$(base64 -w0 deploy/open-recon.json)"
FROM debian:12-slim AS build
COPY . /source
RUN /source/scripts/build && DESTDIR=/stage cmake --install /source/build --strip \
    && /source/deploy/runtime-packages /stage >/packages

# Open Recon wants root.
FROM debian:12-slim AS open-recon
COPY --from=build /packages /packages
RUN apt-get update && xargs apt-get install -y --no-install-recommends </packages && rm -rf /var/lib/apt/lists /packages
COPY --from=build /stage /
ARG METADATA
LABEL "com.siemens-healthineers.magneticresonance.openrecon.metadata:1.1.0"="$METADATA"
EXPOSE 9002
HEALTHCHECK CMD ["conrecon", "health"]
CMD ["conrecon", "serve", "--bind", "0.0.0.0"]

FROM open-recon
USER nobody
