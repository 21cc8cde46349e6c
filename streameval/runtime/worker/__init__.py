"""`tally`: a worker that counts its share of the partitions."""
