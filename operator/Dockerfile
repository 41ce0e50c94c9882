# One image for the controller, the gateway and the default skill runtime.
# Build it from the repository root: docker build -f operator/Dockerfile .
ARG BASE_IMAGE=python:3.13-slim

FROM ${BASE_IMAGE} AS wheel
RUN python3 -m pip install --no-cache-dir hatchling
WORKDIR /src
COPY LICENSE README.md pyproject.toml ./
COPY operator/skill_operator operator/skill_operator
RUN python3 -m hatchling build --target wheel

FROM ${BASE_IMAGE}
# The base image ships no bytecode, and a pod's read-only root could never cache any.
RUN python3 -m compileall -q -j 0 -x '/(site-packages|tests?)/' \
    "$(python3 -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')"

# Some libraries ask for the user's name.
RUN echo 'skill:x:65532:65532::/nonexistent:/usr/sbin/nologin' >>/etc/passwd

# The environment stays off PATH, so that skills get a Python without the platform's libraries.
COPY operator/requirements.txt /opt/skill-operator/
RUN python3 -m venv --without-pip /opt/skill-operator \
    && python3 -m pip --python /opt/skill-operator/bin/python install \
        --no-cache-dir --no-deps --only-binary :all: -r /opt/skill-operator/requirements.txt

COPY --from=wheel /src/dist /opt/skill-operator/dist
RUN python3 -m pip --python /opt/skill-operator/bin/python install \
    --no-cache-dir --no-deps --no-index /opt/skill-operator/dist/*.whl \
    && ln -s /opt/skill-operator/lib/python*/site-packages/skill_operator/runner /opt/skill-operator/

COPY operator/portable.py /opt/skill-operator/
RUN cd /opt/skill-operator && python3 -I -S portable.py "$PWD/runner" "$PWD/portable"

USER 65532:65532
CMD ["/opt/skill-operator/bin/skillctl", "--help"]
