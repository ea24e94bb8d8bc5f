"""Property tests are seeded. FGRAD_TEST_EFFORT=20 runs twenty times as many examples."""

import os

from hypothesis import HealthCheck, settings

settings.register_profile(
    "fgrad",
    max_examples=25 * int(os.environ.get("FGRAD_TEST_EFFORT", "1")),
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("fgrad")
