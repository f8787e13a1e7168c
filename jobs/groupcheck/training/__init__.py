"""The training loop that each rank runs, under TorchDistributor or plain torchrun."""
