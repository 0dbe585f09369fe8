"""What an operator does to the bus after a fault. None of it needs the cluster."""
