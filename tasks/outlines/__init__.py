"""The learned outliner: a network that marks nodules on a grey picture, and its training."""
