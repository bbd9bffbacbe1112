"""One trial, and the local workers or the Dask cluster on which it runs."""
