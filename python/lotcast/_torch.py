"""What eager calls need from torch. Imported only once a tensor has been passed."""

import torch


def entropy() -> int:
    """64 bits from torch's generator, so that `torch.manual_seed` governs unseeded draws."""
    return int(torch.empty((), dtype=torch.int64, device="cpu").random_(-(2**63), None))
