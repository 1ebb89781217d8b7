"""What the suites under pytest share."""

import pytest


def pytest_unconfigure(config: pytest.Config) -> None:
    """Ends with the line that tools/test counts."""
    outcomes = config.pluginmanager.getplugin("terminalreporter").stats
    passed, failed, errors = (len(outcomes.get(name, [])) for name in ["passed", "failed", "error"])
    print(f"{passed} passed, {failed + errors} failed")
