"""Reading Kafka topics, as the service, a worker and an evaluation all do."""
