"""PyIceberg's SQL catalog, set up in the environment as its users do."""

import pyiceberg.catalog
from pyiceberg.utils.config import Config


def catalog_named_lake(monkeypatch, uri, warehouse, **properties):
    for name, value in ({"uri": uri, "warehouse": warehouse} | properties).items():
        monkeypatch.setenv(f"PYICEBERG_CATALOG__LAKE__{name.upper()}", str(value))
    monkeypatch.setattr(pyiceberg.catalog, "_ENV_CONFIG", Config())  # it reads the environment when imported
    catalog = pyiceberg.catalog.load_catalog("lake")
    catalog.create_namespace("crm")
    return catalog
