# From the root of the checkout: docker build --file deploy/Dockerfile --tag tryst .
FROM debian:12-slim AS build
WORKDIR /src
COPY tools/install-packages tools/packages.txt tools/packages-deb.txt tools/
RUN tools/install-packages tools/packages.txt tools/packages-deb.txt
COPY . .
RUN make deb && bazel shutdown

FROM debian:12-slim
RUN --mount=type=bind,from=build,source=/src/dist,target=/packages \
    apt-get update \
    && apt-get install --yes --no-install-recommends /packages/tryst_*.deb dataset-fashion-mnist \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10000 --user-group --create-home --home-dir /var/lib/tryst tryst
USER 10000:10000
WORKDIR /var/lib/tryst
EXPOSE 2222
ENTRYPOINT ["tryst"]
CMD ["--help"]
