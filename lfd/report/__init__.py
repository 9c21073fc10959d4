"""Learning curves, tables and a self-contained page, from stored runs. Nothing here loads TensorFlow."""
