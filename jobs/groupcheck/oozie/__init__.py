"""Parses Oozie's workflows, coordinators, properties and EL, and runs their actions. It does not import Airflow.

Start with `app`. Each folder builds on those before it: `xml`, `el`, `schedules`, `workflows` and `actions`.
"""
