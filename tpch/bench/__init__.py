"""`stoker bench`: queries and PySpark jobs on generated data, on Stoker and on other engines."""
