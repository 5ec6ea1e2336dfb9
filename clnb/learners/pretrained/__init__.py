"""Methods that start from a frozen, pretrained network."""
