"""Train a table or sequence network from a config. The model and its figures go to the working path."""

from airflow.sdk import DAG

from groupcheck_airflow.dag_options import network_options
from groupcheck_airflow.network_task import TrainNetwork

with DAG("groupcheck_network", doc_md=__doc__, **network_options()):
    TrainNetwork()
