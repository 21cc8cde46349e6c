"""The signals of wrong predictions: the error rate, and each class's misses and false positives."""
