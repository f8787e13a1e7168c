"""Oozie's workflows, coordinators, properties and EL as plain data, and the running of their actions. No Airflow."""
