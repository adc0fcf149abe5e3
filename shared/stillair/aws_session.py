"""A boto3 session that starts quickly, for Stillair's own clients."""

import boto3
import botocore.session
from botocore.loaders import Loader


class _EveryService:
    def __contains__(self, service: object) -> bool:
        return True


class _Loader(Loader):  # type: ignore[misc]
    def list_available_services(self, type_name: str) -> _EveryService:
        """botocore would walk its 400 services twice, only to word an error for a name that we never give."""
        return _EveryService()


# Reading a service's model is most of the cost of a client, so each process does it once.
_LOADER = _Loader()


def new_session(profile: str | None = None, region: str | None = None) -> boto3.Session:
    core = botocore.session.Session()
    core.register_component("data_loader", _LOADER)
    session = boto3.Session(profile_name=profile, region_name=region, botocore_session=core)
    # Each session adds boto3's own folder.
    _LOADER.search_paths[:] = dict.fromkeys(_LOADER.search_paths)
    return session
