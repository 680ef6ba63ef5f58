"""Checks that there is a pipecc to test, and ends the run with a count."""

import pytest

pytest.register_assert_rewrite("support")
pytest_plugins = ["support.fixtures"]


def pytest_sessionstart():
    from support.command import PIPECC

    if not PIPECC.is_file():
        pytest.exit(f"{PIPECC} does not exist: run make, or set PIPECC", returncode=2)


def pytest_unconfigure(config):
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if reporter and not hasattr(config, "workerinput"):
        passed, failed, errors = (
            len(reporter.stats.get(k, [])) for k in ("passed", "failed", "error")
        )
        print(f"{passed} passed, {failed + errors} failed")
