ARG BASE=python:3.14-slim-trixie
# Sources as `ctcd serve --model` takes them, separated by commas. The first is the default.
ARG MODEL=ppocrv6-small,builtin
# CUDAExecutionProvider builds the image for NVIDIA GPUs.
ARG PROVIDER=CPUExecutionProvider

FROM ${BASE} AS base
ENV PATH=/opt/venv/bin:$PATH HF_HOME=/opt/models PYTHONUNBUFFERED=1

FROM base AS build
WORKDIR /source
RUN apt-get update && apt-get install -y --no-install-recommends fonts-noto-cjk
COPY requirements.txt .
RUN python3 -m venv /opt/venv \
    && pip install --no-cache-dir --no-deps --only-binary :all: -r requirements.txt
COPY . .
# `pip check` stops the build when requirements.txt has fallen behind pyproject.toml.
RUN pip install --no-cache-dir --no-deps . && pip check
ARG MODEL
RUN mkdir -p /opt/models && CTCD_MODEL="$MODEL" python deploy/bake.py && chmod -R a+rX /opt/models
ARG PROVIDER
RUN if [ "$PROVIDER" = CUDAExecutionProvider ]; then pip uninstall -y onnxruntime \
    && pip install --no-cache-dir --no-deps --only-binary :all: -r deploy/requirements-gpu.txt; fi \
    && pip uninstall -y pip

FROM base
# PDFium takes CJK fonts that a file does not embed from the system. One weight serves all.
COPY --from=build /usr/share/fonts/opentype/noto/NotoSansCJK-Regular.ttc /usr/share/fonts/
COPY --from=build /usr/share/doc/fonts-noto-cjk/copyright /usr/share/doc/fonts-noto-cjk/
COPY LICENSE NOTICE.md /usr/share/doc/ctcd/
COPY --from=build /opt/models /opt/models
COPY --from=build /opt/venv /opt/venv
ARG MODEL
ARG PROVIDER
ENV CTCD_MODEL=${MODEL} CTCD_PROVIDER=${PROVIDER} CTCD_HOST=0.0.0.0 CTCD_PORT=8000
USER 10001:10001
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=3s --start-period=60s CMD ["python", "-c", "import http.client, os, sys; c = http.client.HTTPConnection('127.0.0.1', int(os.environ['CTCD_PORT'])); c.request('GET', '/readyz'); sys.exit(c.getresponse().status != 200)"]
ENTRYPOINT ["ctcd"]
CMD ["serve"]
