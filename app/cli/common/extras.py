"""The check for optional dependencies."""

from importlib.util import find_spec

from ...errors import StartupError


def require_tools_extra(command: str, *modules: str) -> None:
    """Raise `StartupError` unless all `modules`, which `command` imports, are installed."""
    if missing_modules := [module for module in modules if find_spec(module) is None]:
        raise StartupError(
            f"{command} requires {', '.join(missing_modules)}, from ctcd's extra 'tools'. In a "
            'clone, run: uv pip install ".[tools]"'
        )
