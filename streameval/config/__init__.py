"""Every setting, defined once. Flags, variables, TOML keys and the reference come from that."""
