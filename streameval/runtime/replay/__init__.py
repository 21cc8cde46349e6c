"""`evaluate`: files or a time range of topics, counted once as the service would count them."""
