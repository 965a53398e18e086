"""Makes the archive that brings Python and Stoker to a cluster's nodes."""
