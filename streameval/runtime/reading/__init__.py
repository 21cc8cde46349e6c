"""What the service and a worker share: following topics, and telling how that goes."""
