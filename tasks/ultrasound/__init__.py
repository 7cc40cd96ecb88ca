"""The sonographic feature families of one nodule on a B-mode picture."""
