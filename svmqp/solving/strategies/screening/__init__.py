"""The linear band's first stage on tall data: passes over blocks, in memory or on Dask."""
