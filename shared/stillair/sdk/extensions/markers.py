"""The two `hookimpl` decorators. Only code that defines a hook imports this, and with it pluggy."""

import pluggy

policy_hookimpl = pluggy.HookimplMarker("airflow.policy")
listener_hookimpl = pluggy.HookimplMarker("airflow")


def hooks_of(owner: object, marker: pluggy.HookimplMarker) -> dict[str, pluggy.HookCaller]:
    """Returns hooks by name. Each owner has its own manager, so that one that raises stops no other."""
    manager = pluggy.PluginManager(marker.project_name)
    manager.register(owner)
    return {hook.name: hook for hook in manager.get_hookcallers(owner) or []}
