"""Training with TF-Agents. Nothing outside this package imports TensorFlow."""

import os

os.environ["TF_USE_LEGACY_KERAS"] = "1"  # TF-Agents needs Keras 2, and TensorFlow reads this on import
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
os.environ.setdefault("NO_GCE_CHECK", "true")
