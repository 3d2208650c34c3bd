"""The xarray front end."""
