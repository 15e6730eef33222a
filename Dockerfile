FROM python:3.11-slim-bookworm AS build
# The extras to install, such as postgres,xgboost.
ARG EXTRAS=postgres
WORKDIR /source
COPY pyproject.toml requirements.lock README.md LICENSE ./
COPY src src
RUN python -m venv /opt/frauddesk \
    && /opt/frauddesk/bin/pip install --no-cache-dir --constraint requirements.lock ".[${EXTRAS}]"

FROM python:3.11-slim-bookworm
# LightGBM needs libgomp. Debian drops old versions of a package, so a pin would break the build.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libgomp1 \
    && rm -rf /var/lib/apt/lists/*
# With no home, a card key must be given, and none is made where it would be lost.
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /nonexistent frauddesk \
    && install --directory --owner 10001 --group 10001 --mode 700 /data
COPY --from=build /opt/frauddesk /opt/frauddesk
ENV PATH=/opt/frauddesk/bin:$PATH \
    NUMBA_CACHE_DIR=/data/compiled \
    PYTHONUNBUFFERED=1
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
# A first start with a long history takes minutes.
HEALTHCHECK --interval=10s --timeout=5s --start-period=10m --retries=3 \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000, timeout=4); c.request('GET', '/health'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["frauddesk"]
CMD ["serve", "/model", "--host", "0.0.0.0"]
