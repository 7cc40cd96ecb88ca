"""Backbones, their starting weights, and the distributed trainer that every network shares."""
