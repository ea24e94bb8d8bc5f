"""Arrays, types, the IR and tracing: what every other layer stands on."""
