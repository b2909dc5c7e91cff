"""Feature preprocessing and inference in NumPy, shared by workers and the launcher."""

from pathlib import Path

PRETRAINED_POLICY = Path(__file__).with_name("pretrained.npz")
LINK_POLICY = Path(__file__).with_name("link_policy.npz")
LINK_POLICY_MACHINE = "EM_X86_64"
"""The one that it was learnt on."""
LINK_PROFILES = Path(__file__).with_name("link_profiles.json")
