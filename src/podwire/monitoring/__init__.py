"""How running roles report on themselves: probes and metrics."""
