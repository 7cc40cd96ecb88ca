"""One patient, or one model, under two names."""
