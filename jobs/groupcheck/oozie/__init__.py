"""Parses Oozie's workflows, coordinators, properties and EL, and runs their actions. It does not import Airflow."""
