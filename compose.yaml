# PostgreSQL, Airflow and a Spark standalone cluster on one machine. See docs/deployment.md.
x-groupcheck: &groupcheck
  image: groupcheck
  pull_policy: never
  restart: unless-stopped
  volumes: [data:/data]
  depends_on:
    init: {condition: service_completed_successfully}

x-airflow: &airflow
  <<: *groupcheck
  volumes:
    - data:/data
    - airflow:/opt/airflow  # airflow.cfg with its generated keys, the login and the logs
    - ./docker/settings.json:/etc/groupcheck/settings.json:ro
  environment:
    AIRFLOW__CORE__EXECUTOR: LocalExecutor
    AIRFLOW__CORE__PARALLELISM: "4"
    AIRFLOW__CORE__EXECUTION_API_SERVER_URL: http://api-server:8080/execution/
    AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: postgresql+psycopg2://airflow@postgres/airflow
    PGPASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}
    AIRFLOW__GROUPCHECK__SETTINGS: /etc/groupcheck/settings.json
    AIRFLOW_CONN_SPARK_DEFAULT: '{"conn_type": "spark", "host": "spark://spark-master", "port": 7077}'

services:
  postgres:
    image: postgres:16
    restart: unless-stopped
    environment:
      POSTGRES_USER: airflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, airflow]
      interval: 5s
      retries: 20

  init:
    <<: *airflow
    build:
      context: .
      args: {DEVICE: "${DEVICE:-cpu}"}
    restart: "no"
    command: [sh, -c, "airflow db migrate && python -m groupcheck.sample /data/generatedSample"]
    depends_on:
      postgres: {condition: service_healthy}

  api-server:
    <<: *airflow
    command: [airflow, api-server]
    ports: ["127.0.0.1:8080:8080"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:8080/execution/health')"]
      interval: 5s
      retries: 60

  dag-processor:
    <<: *airflow
    command: [airflow, dag-processor]

  scheduler:  # runs the tasks, and so Spark's drivers
    <<: *airflow
    command: [airflow, scheduler, --skip-serve-logs]
    depends_on:  # a task that starts before the API server answers loses a try
      api-server: {condition: service_healthy}

  spark-master:
    <<: *groupcheck
    command: [spark-class, org.apache.spark.deploy.master.Master, --host, spark-master]
    environment:
      SPARK_MASTER_OPTS: -Dspark.master.rest.enabled=false  # nothing here submits through it

  spark-worker:
    <<: *groupcheck
    extends: {file: docker/devices.yaml, service: "${DEVICE:-cpu}"}
    command: [spark-class, org.apache.spark.deploy.worker.Worker, --work-dir, /tmp/spark-work, "spark://spark-master:7077"]

volumes:
  airflow:
  data:
  postgres:
