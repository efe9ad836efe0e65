# Never built or run. For the CPU. From the repository's root: docker build -f deploy/Dockerfile -t qareid .
FROM python:3.14-slim

RUN --mount=type=bind,target=/source,rw pip install --no-cache-dir '/source[serve]'
RUN useradd --uid 1000 qareid && install -d -o qareid -m 700 /data

USER qareid
ENV XDG_CACHE_HOME=/data/cache NUMBA_CACHE_DIR=/data/cache/numba
VOLUME /data
EXPOSE 8470
HEALTHCHECK --start-period=2m CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8470); c.request('GET', '/health'); raise SystemExit(c.getresponse().status != 200)"]

# It listens on all of the container's addresses, so publish its port on the host's loopback alone.
ENTRYPOINT ["qareid", "serve", "--gallery", "/data/gallery", "--host", "0.0.0.0"]
