# One image for Airflow and for Spark's master, workers and executors.
#   docker build -t groupcheck .
#   docker build -t groupcheck:cuda --build-arg DEVICE=cuda .
FROM python:3.11-slim-bookworm

ENV PIP_NO_CACHE_DIR=1
WORKDIR /opt/groupcheck
COPY scripts/install scripts/
RUN scripts/install system && rm -rf /var/lib/apt/lists/*

# PyPI's torch is the CUDA build, and brings its own libraries. The CPU build is on PyTorch's index.
ARG DEVICE=cpu
COPY constraints.txt ./
RUN case "$DEVICE" in \
        cpu) scripts/install python --no-deps --index-url https://download.pytorch.org/whl/cpu torch ;; \
        cuda) scripts/install python torch ;; \
        *) echo "DEVICE must be cpu or cuda" >&2 && exit 2 ;; \
    esac

ARG EXTRAS=airflow,postgres
COPY . .
RUN scripts/install python ".[$EXTRAS]" \
    && useradd --uid 50000 --create-home groupcheck \
    && install -d -o groupcheck /opt/airflow /data

ENV AIRFLOW_HOME=/opt/airflow \
    AIRFLOW__CORE__DAGS_FOLDER=/opt/groupcheck/dags \
    AIRFLOW__CORE__LOAD_EXAMPLES=false \
    SPARK_HOME=/usr/local/lib/python3.11/site-packages/pyspark \
    PYSPARK_PYTHON=/usr/local/bin/python \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 50000
WORKDIR /home/groupcheck
ENTRYPOINT ["tini", "--", "/opt/groupcheck/docker/entrypoint"]
CMD ["groupcheck", "--help"]
