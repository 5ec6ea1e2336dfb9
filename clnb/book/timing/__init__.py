"""The speed benchmark: clnb beside plain PyTorch, Avalanche and the machine's limit."""
