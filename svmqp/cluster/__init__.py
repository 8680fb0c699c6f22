"""All that touches Dask. It is imported only when a Dask collection or a client is given."""
