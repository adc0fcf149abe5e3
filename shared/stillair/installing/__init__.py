"""Having uv install a project's requirements, Airflow's providers among them, without Airflow.

`infra/build.py` imports this with no library installed.

A file may be UTF-8 or UTF-16, and may use `${VARIABLE}`. Indexes, `find-links`, trusted hosts, constraints,
certificates, the proxy and timeouts are taken from pip's configuration and `PIP_*` variables too. As with
pip, the best version on any index is taken; uv's own variables, such as `UV_INDEX_STRATEGY`, also apply.
Passwords and queries in addresses are not shown. A build with `--no-index` needs uv's wheel among the
others.

A wheel or `--find-links` under MWAA's `/usr/local/airflow/` is looked for beside the file, in the folder
above it and in the working folder. An image needs it copied in `infra/Dockerfile`. Packages also get what
they import and do not declare, which `providers.py` lists. Afterwards `pip check` says that providers lack
Airflow. In an environment that has Airflow already, it is kept at its version.
"""
