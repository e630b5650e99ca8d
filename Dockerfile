# The review app, and every other command: `docker run IMAGE doctor`. See docs/operate.md.
FROM python:3.11-slim AS build
COPY . /source
RUN python -m venv /opt/memtrial && /opt/memtrial/bin/pip install --no-cache-dir '/source[serve]'

FROM python:3.11-slim
COPY --from=build /opt/memtrial /opt/memtrial
RUN useradd --create-home --uid 10001 memtrial
ENV PATH=/opt/memtrial/bin:$PATH PYTHONUNBUFFERED=1
# Root owns this folder, so a start without MEMTRIAL_DB fails. A store made here would be lost with the container.
WORKDIR /app
USER 10001
EXPOSE 8420
HEALTHCHECK --interval=30s --timeout=10s --start-period=60s --retries=3 \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8420, timeout=8); c.request('GET', '/healthz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["memtrial"]
CMD ["serve", "--host", "0.0.0.0"]
