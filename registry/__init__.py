"""What is remembered: the ledger, the hold-out, versions, the gate and promotion."""
