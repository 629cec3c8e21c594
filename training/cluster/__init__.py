"""Work on a Dask cluster's workers."""
