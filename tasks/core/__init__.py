"""The types and interfaces that every other package builds on."""
