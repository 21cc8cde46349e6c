"""Decodes JSON, Avro and Protobuf messages to raw columns, and finds the fields in them."""
