"""dlc against PyTorch, on random models."""
