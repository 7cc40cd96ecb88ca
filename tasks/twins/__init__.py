"""Cases that are one patient under two names: by their pictures, or by their rows."""
