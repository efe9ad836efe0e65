"""The PyTorch model and its training."""

import os

# PyTorch reads this as it makes its first tensor. With small pages, large maps spend a third of a step in page faults.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
