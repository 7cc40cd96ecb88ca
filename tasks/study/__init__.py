"""The study file and the tables of cases."""
