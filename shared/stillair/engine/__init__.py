"""What the rules are built from: serialized DAGs, states and their moves. No I/O and no clock."""
