# From the repository's root: docker build --file docker/Dockerfile .
ARG AIRFLOW_VERSION=3.4.1
FROM apache/airflow:${AIRFLOW_VERSION}

COPY --chown=airflow:0 pyproject.toml README.md LICENSE /tmp/mesh/
COPY --chown=airflow:0 airflow_provider_mesh /tmp/mesh/airflow_provider_mesh
# The image sets AIRFLOW_VERSION. Naming it keeps pip from changing Airflow itself.
RUN pip install --no-cache-dir "apache-airflow==${AIRFLOW_VERSION}" "/tmp/mesh[postgres,trino]"

COPY --chown=airflow:0 dags /opt/airflow/dags
# A volume mounted here takes this folder's owner.
RUN mkdir -p /opt/airflow/mesh
