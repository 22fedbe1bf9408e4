"""The CTC loss for PyTorch, on the CPU and on CUDA devices. Only this package imports PyTorch."""

from ctc_core.torch.loss import CTCLoss, ctc_loss, ctc_loss_from_logits

__all__ = ["CTCLoss", "ctc_loss", "ctc_loss_from_logits"]
