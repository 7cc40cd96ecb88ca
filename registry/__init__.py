"""What is stored: the ledger, with all SQL, and the versions in MLflow."""
