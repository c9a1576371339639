# An image that contains only /usher, for other images to copy from.
#
#   docker build -t usher .
#   docker run --rm usher --version
#   COPY --from=usher /usher /usher
ARG BUILDER=golang:1.27

FROM ${BUILDER} AS build
WORKDIR /src
COPY . .
RUN packaging/build.sh /usher

FROM scratch
COPY --from=build /usher /usher
ENTRYPOINT ["/usher"]
