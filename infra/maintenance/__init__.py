"""Backing up, restoring and upgrading a home."""
