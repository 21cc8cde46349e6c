"""`run`: the service that counts all partitions, and saves its state."""
