# The image of the Helm chart and the Compose file: the services, the sandbox, OPA, NATS and PostgreSQL.
# From the root of a checkout:  docker build -f deploy/docker/housekey.Dockerfile -t housekey .
# The targets `sandbox` and `browser` are the images of those pods, for the chart's sandbox.image and sandbox.browserImage.
# The base is Debian with Python 3.12 or newer and pip.
ARG BASE_IMAGE=python:3.13-slim

# What a sandbox needs. All three images share these layers.
FROM ${BASE_IMAGE} AS tools

# There is no compiler to use headers and static libraries, nor a browser to read source maps.
RUN apt-get update -qq \
    && apt-get install -y -qq --no-install-recommends ca-certificates curl git iptables npm >/dev/null \
    && apt-get clean && rm -rf /var/lib/apt/lists/* /usr/include/* /usr/lib/*/*.a \
    && find /usr/share/nodejs -type f -name '*.map' -delete \
    && groupadd --gid 65532 housekey \
    && useradd --no-log-init --uid 65532 --gid 65532 --home-dir /var/lib/housekey housekey

COPY requirements/bootstrap.lock deploy/docker/sandbox.lock /opt/locks/
# A pod cannot write bytecode, so the standard library's is made here too.
RUN python3 -m pip install --quiet --no-cache-dir --no-deps --require-hashes --target /tmp/tools -r /opt/locks/bootstrap.lock \
    && UV_SYSTEM_CERTS=1 /tmp/tools/bin/uv pip install --quiet --no-cache --system --compile-bytecode --no-deps --require-hashes -r /opt/locks/sandbox.lock \
    && python3 -m compileall -q -j0 -x '/(site-packages|tests?|idlelib)/' "$(python3 -c 'import os; print(os.path.dirname(os.__file__))')" \
    && cd "$(python3 -c 'import site; print(site.getsitepackages()[0])')" \
    && find numpy matplotlib mpl_toolkits -name tests -prune -exec rm -r {} + \
    && echo /opt/housekey >housekey.pth \
    && rm -r /tmp/tools

FROM tools AS sandbox
COPY services /opt/housekey/housekey
RUN python3 -m compileall -q /opt/housekey/housekey
USER 65532:65532

FROM tools AS housekey
COPY requirements/run.lock services/common/programs/downloads.py /tmp/build/
# PostgreSQL's major version is that of the bundled database's files, so it moves only with a dump and a restore.
RUN apt-get update -qq \
    && apt-get install -y -qq --no-install-recommends bubblewrap nats-server >/dev/null \
    && apt-get clean && rm -rf /var/lib/apt/lists/* \
    && install -d -o housekey -g housekey -m 700 /var/lib/housekey \
    && cd /tmp/build \
    && python3 -m pip install --quiet --no-cache-dir --no-deps --require-hashes --target tools -r /opt/locks/bootstrap.lock \
    && UV_SYSTEM_CERTS=1 tools/bin/uv pip install --quiet --no-cache --system --no-deps --require-hashes --compile-bytecode -r run.lock \
    && HOME=/tmp/build python3 downloads.py 'opa>=1.4,<2' /opt/programs 'postgresql=17' 'pgvector>=0.7' \
    && ln -s /opt/programs/bin/opa /usr/local/bin/opa \
    && rm -rf /tmp/build /opt/programs/include

COPY --from=sandbox /opt/housekey /opt/housekey
COPY deploy/docker/browser.lock /opt/housekey/deploy/docker/
COPY pyproject.toml README.md /opt/housekey/
# Installed in place, since that is where a sandbox looks for the harness.
RUN cd /opt/housekey \
    && ln -s . src \
    && python3 -m pip install --quiet --no-cache-dir --no-deps --no-build-isolation --editable .

USER 65532:65532
ENV HOUSEKEY_HOME=/var/lib/housekey/home MALLOC_ARENA_MAX=2
CMD ["housekey", "up", "--no-link"]

FROM tools AS browser
COPY deploy/docker/browser.lock /opt/locks/
RUN apt-get update -qq \
    && apt-get install -y -qq --no-install-recommends chromium fonts-liberation >/dev/null \
    && apt-get clean && rm -rf /var/lib/apt/lists/* \
    && python3 -m pip install --quiet --no-cache-dir --no-deps --require-hashes -r /opt/locks/browser.lock
COPY --from=sandbox /opt/housekey /opt/housekey
USER 65532:65532

# The last stage is the default.
FROM housekey
