# The version of Caddy for this image, for scripts/build and for releases.
ARG CADDY=2.11.9

# Go cross-compiles, so this stage runs on the builder's own platform. Nothing
# runs in the other, so no platform needs emulation.
FROM --platform=$BUILDPLATFORM caddy:${CADDY}-builder-alpine AS build
ARG TARGETOS TARGETARCH TARGETVARIANT SLUICE_VERSION
COPY . /src
# The builder sets CADDY_VERSION, and XCADDY_SETCAP so that any user may bind port 443.
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
	if [ "$TARGETARCH" = arm ]; then export GOARM="${TARGETVARIANT#v}"; fi; \
	GOOS=$TARGETOS GOARCH=$TARGETARCH XCADDY=xcaddy /src/scripts/build --output /usr/bin/caddy

FROM caddy:${CADDY}-alpine
ARG SLUICE_VERSION=v0.0.0
LABEL org.opencontainers.image.title="Caddy with Sluice" \
	org.opencontainers.image.version=$SLUICE_VERSION \
	org.opencontainers.image.source=https://github.com/caddysluice/caddy-sluice
COPY LICENSE /usr/share/licenses/sluice/
COPY --from=build /usr/bin/caddy /usr/bin/caddy
