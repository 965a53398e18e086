"""Jobs on Delta and Iceberg tables, and exports to other formats."""
