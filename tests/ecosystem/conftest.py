"""TF-Agents and old gym pin versions of their own, so these tests skip outside an environment that has them."""

import importlib.util
import os

if importlib.util.find_spec("tf_agents"):
    os.environ.setdefault("TF_USE_LEGACY_KERAS", "1")
