"""Reading images and masks into one checked form."""
