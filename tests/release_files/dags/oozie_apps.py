"""Airflow gets a DAG for each Oozie app in the folder that the settings' `oozie.apps` names."""

from groupcheck_airflow.oozie_import import oozie_dags

globals().update({dag.dag_id: dag for dag in oozie_dags()})
