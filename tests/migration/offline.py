"""Running other people's code where it can reach nothing but loopback, and has none of our variables."""

import os
import subprocess

from benchmarks import ROOT

VARIABLES = {
    "AWS_ACCESS_KEY_ID": "testing",
    "AWS_SECRET_ACCESS_KEY": "testing",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_ENDPOINT_URL": "http://127.0.0.1:9",
    "NO_GCE_CHECK": "true",
    "DO_NOT_TRACK": "1",
    "AIRFLOW__COSMOS__ENABLE_TELEMETRY": "False",
    "PYTHONPATH": str(ROOT / "shared"),
    "PYTHONDONTWRITEBYTECODE": "1",
}


def offline(*command, home, **variables):
    """Gives what it printed. `home` is where it runs, and its home and Airflow's."""
    namespace = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    places = {"PATH": os.environ["PATH"], "HOME": str(home), "AIRFLOW_HOME": str(home)}
    done = subprocess.run(
        [*namespace, *command],
        env=places | VARIABLES | variables,
        cwd=home,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-6000:]
    return done.stdout
