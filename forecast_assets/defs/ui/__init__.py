"""What `forecast ui` runs. It is a package, so that loading the definitions does not import Dagster's webserver."""
