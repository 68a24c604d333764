"""Import this before JAX: it gives JAX one device for each core, which `pmap` needs."""

import os

from harness import THREADS

os.environ["XLA_FLAGS"] = f"--xla_force_host_platform_device_count={THREADS}"
os.environ["JAX_PLATFORMS"] = "cpu"
