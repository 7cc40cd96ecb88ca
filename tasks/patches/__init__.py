"""The method cytology-cnn: cutting patches, and the networks and heads that score them."""
