"""Images, bundles, the engine, its back ends and their parity with PyTorch."""
