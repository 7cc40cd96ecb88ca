"""From a feature table to a calibrated model."""
