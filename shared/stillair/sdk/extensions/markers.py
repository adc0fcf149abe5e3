"""The two `hookimpl` decorators. Only code that defines a hook imports this, and with it pluggy."""

import pluggy

policy_hookimpl = pluggy.HookimplMarker("airflow.policy")
listener_hookimpl = pluggy.HookimplMarker("airflow")


def hooks_of(owner: object, marker: pluggy.HookimplMarker) -> dict[str, pluggy.HookCaller]:
    """By name. Each owner has a manager of its own, so that one that raises keeps no other from its turn."""
    manager = pluggy.PluginManager(marker.project_name)
    manager.register(owner)
    return {hook.name: hook for hook in manager.get_hookcallers(owner) or []}
