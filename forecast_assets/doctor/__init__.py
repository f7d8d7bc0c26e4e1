"""`forecast doctor`: small real requests that show whether each configured model and service works."""
