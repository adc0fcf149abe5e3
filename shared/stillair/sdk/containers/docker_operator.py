"""`DockerOperator` and `@task.docker` for a project that does not have the Docker provider."""

from collections.abc import Container, Iterable, Sequence
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any, NoReturn, Unpack

from stillair.errors import DefinitionError
from stillair.sdk.authoring.baseoperator import BaseOperator
from stillair.sdk.authoring.task_function import DecoratedOperator
from stillair.sdk.containers.docker_arguments import words_of
from stillair.sdk.containers.docker_tasks import NO_CLIENT, DockerTasks, report_secrets
from stillair.sdk.containers.running import run_container
from stillair.sdk.exceptions import AirflowFailException
from stillair.sdk.execution.context import Context

if TYPE_CHECKING:
    from stillair.sdk.typed import keywords

_REMOVALS = {"never": "never", "success": "success", "force": "force", False: "never", True: "success"}
_SERIALIZERS = ("pickle", "dill", "cloudpickle")


class DockerOperator(BaseOperator):
    """Runs an image as a Fargate task. The result is the last line of its output.

    It runs as x86_64 or, if its manifest list has no such build, as arm64. An arm64 image with no list fails
    with `exec format error`. A `docker_url` of this machine, a Unix socket or a Compose service such as
    `docker-proxy` means Fargate too.

    - As in Docker, an `entrypoint` drops the image's command. An empty one needs a `command`.
    - With no `mem_limit`, or the default `cpus`, it asks for its Fargate queue's own.
    - Hidden files are not published, so rename a `.env` that is the `env_file`.
    - The login of `docker_conn_id` is used if the connection's host is the image's registry.
    - `retrieve_output` needs an `entrypoint`, and `/bin/sh` and `base64` in the image.
    - `mount_tmp_dir` mounts nothing, and `AIRFLOW_TMP_DIR` is /tmp. Each image is pulled and each container
      removed, whatever `force_pull` and `auto_remove` say.
    - A failure's exception has the last 10,000 lines as its `logs`.
    - With `deferrable=True`, it gives up its worker even if it has a pool or another limit.
    - `DockerSwarmOperator`, and a subclass that uses `self.cli` or overrides `_run_image`, are errors.

    `@task.docker` needs `bash` and Python 3.7 or later in its image. The function's text and its pickled
    arguments count towards the environment's limit. `Mount`, `DeviceRequest`, `Ulimit` and `LogConfig` can be
    imported from `docker.types` with no `docker` library.
    """

    container_kind = DockerTasks(has_provider=False)
    template_fields: Sequence[str] = (
        *("image", "command", "environment", "env_file", "container_name", "mounts", "docker_conn_id"),
    )
    template_ext: Sequence[str] = (".sh", ".bash", ".env")
    old_arguments = {"skip_exit_code": "skip_on_exit_code", "xcom_push": "do_xcom_push"}

    def __init__(
        self,
        *,
        image: str,
        command: str | list[str] | None = None,
        entrypoint: str | list[str] | None = None,
        environment: dict[str, Any] | None = None,
        private_environment: dict[str, Any] | None = None,
        env_file: str | None = None,
        working_dir: str | None = None,
        user: str | int | None = None,
        cpus: float = 1.0,
        mem_limit: float | str | None = None,
        docker_conn_id: str | None = None,
        labels: dict[str, str] | list[str] | None = None,
        tty: bool = False,
        xcom_all: bool = False,
        retrieve_output: bool = False,
        retrieve_output_path: str | None = None,
        skip_on_exit_code: int | Container[int] | None = None,
        mount_tmp_dir: bool = True,
        # These make no difference to a container on Fargate.
        docker_url: str | list[str] | None = None,
        api_version: str | None = None,
        timeout: int = 60,
        tls_ca_cert: str | None = None,
        tls_client_cert: str | None = None,
        tls_client_key: str | None = None,
        tls_verify: bool = True,
        tls_hostname: str | bool | None = None,
        tls_ssl_version: str | None = None,
        container_name: str | None = None,
        force_pull: bool = False,
        auto_remove: str | bool = "never",
        host_tmp_dir: str | None = None,
        log_opts_max_size: str | None = None,
        log_opts_max_file: str | None = None,
        # `docker_arguments.py` objects to these.
        tmp_dir: str = "/tmp/airflow",
        mounts: list[Any] | None = None,
        volumes: list[str] | None = None,
        network_mode: str | None = None,
        dns: list[str] | None = None,
        dns_search: list[str] | None = None,
        extra_hosts: dict[str, str] | None = None,
        hostname: str | None = None,
        port_bindings: dict[Any, Any] | None = None,
        privileged: bool = False,
        cap_add: Iterable[str] | None = None,
        device_requests: list[Any] | None = None,
        ipc_mode: str | None = None,
        shm_size: int | None = None,
        ulimits: list[Any] | None = None,
        **kwargs: "Unpack[keywords.ForDockerOperator]",
    ) -> None:
        given = dict(locals())
        super().__init__(**kwargs)  # type: ignore[misc]  # The old names have been replaced by now.
        for name in given.keys() - {"self", "kwargs", "__class__", "private_environment"}:
            setattr(self, name, given[name])
        if auto_remove not in _REMOVALS:
            raise DefinitionError(f"auto_remove is {auto_remove!r}. Give 'never', 'success' or 'force'.")
        self.auto_remove = _REMOVALS[auto_remove]
        self.environment, self._private_environment = environment or {}, private_environment or {}
        self.mounts, self.ulimits, self.port_bindings = mounts or [], ulimits or [], port_bindings or {}
        self.skip_on_exit_code = (
            [skip_on_exit_code] if isinstance(skip_on_exit_code, int) else skip_on_exit_code or []
        )
        self.container = None

    def render_template_fields(self, context: Context, jinja_env: Any = None) -> None:
        super().render_template_fields(context, jinja_env)
        report_secrets(self)

    def execute(self, context: Context) -> Any:
        return run_container(self, self.container_kind)

    @staticmethod
    def format_command(command: list[str] | str | None) -> list[str] | str | None:
        return words_of(command) if isinstance(command, str) and command.lstrip().startswith("[") else command

    @property
    def cli(self) -> NoReturn:
        raise AirflowFailException(NO_CLIENT)


class _DockerDecoratedOperator(DecoratedOperator, DockerOperator):
    custom_operator_name = "@task.docker"
    template_fields: Sequence[str] = (*DockerOperator.template_fields, "op_args", "op_kwargs")

    def __init__(
        self,
        *,
        python_command: str = "python3",
        serializer: str | None = None,
        use_dill: bool = False,
        expect_airflow: bool = True,
        **kwargs: Any,
    ) -> None:
        if "command" in kwargs:
            raise DefinitionError("@task.docker runs its function, so it takes no command. Remove it.")
        self.serializer = serializer or ("dill" if use_dill else "pickle")
        if self.serializer not in _SERIALIZERS:
            raise DefinitionError(f"The serializer is {serializer!r}. Give one of {', '.join(_SERIALIZERS)}.")
        self.python_command, self.expect_airflow = python_command, expect_airflow
        super().__init__(**kwargs)

    @property
    def pickling_library(self) -> ModuleType:
        return import_module(self.serializer)
