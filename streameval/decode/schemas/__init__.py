"""Values that come with a schema, one at a time: Avro, Protobuf and Kafka Connect's JSON."""
