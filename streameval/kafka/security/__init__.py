"""How a connection is secured, from the Java client's spelling to what the clients here take."""
