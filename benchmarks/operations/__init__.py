"""Load tests on real servers. Each prints its measurements and returns its checks."""

type Checks = dict[str, bool]  # whether each check passed, by its description
