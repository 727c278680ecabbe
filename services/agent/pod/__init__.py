"""What runs in a sandbox's pod before, and beside, `harness/enter.py`. It needs only the standard library."""
