"""Jobs that lean on Python: UDFs, MLlib, the pandas API, caches and variants."""
