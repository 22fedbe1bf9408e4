"""Model files: resolution of their sources, downloads from the hub, and their manifests."""

import os

# huggingface_hub sends telemetry by default, and reads this variable when it is imported.
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
