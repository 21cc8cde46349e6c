"""Multi-label classification, in which a truth or a prediction is a set of classes called tags."""
