"""Work in other processes: fresh subprocesses here, or on a Dask cluster."""
