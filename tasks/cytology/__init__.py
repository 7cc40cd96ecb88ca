"""Finding nuclei in a smear and measuring them."""
