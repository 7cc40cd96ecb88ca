"""The stages that flows share."""
