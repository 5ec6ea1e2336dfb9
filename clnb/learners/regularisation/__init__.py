"""Methods that hold the weights, or their outputs, near earlier values."""
