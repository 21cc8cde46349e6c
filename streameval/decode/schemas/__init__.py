"""Reads the schemas of Avro, Protobuf and Kafka Connect, and single values that follow them."""
