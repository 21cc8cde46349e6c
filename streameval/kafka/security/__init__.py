"""TLS and SASL: translates the Java client's properties to those that the Python clients take."""
