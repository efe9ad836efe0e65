"""The paper's own Top-1 and mAP (Table 1), to set beside ours. None of them was measured here."""

PAPER_FIGURES = {
    "PRCC": {"sc": (100.0, 99.5), "cc": (64.1, 61.2)},
    "LTCC": {"general": (76.2, 41.3), "cc": (42.9, 21.3)},
    "VC-Clothes": {"general": (95.1, 90.2), "cc": (86.3, 86.1)},
}
