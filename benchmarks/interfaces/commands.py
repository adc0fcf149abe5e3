"""A line for each command, in an order in which each has something to do."""

from benchmarks.interfaces.stock import RUN

LINES = f"""\
dags list
dags details wide
dags show wide
dags versions wide
dags list-runs wide
dags state wide {RUN}
dags check dags
dags next dags
dags publish dags
dags reparse
dags list-import-errors
dags next-execution wide
assets list
assets details orders
assets materialize table_1
dags pause daily
dags unpause daily
runs list
runs show wide {RUN}
runs callbacks wide {RUN}
tasks list wide
tasks state wide talk {RUN}
tasks states-for-dag-run wide {RUN}
tasks logs wide {RUN} talk
tasks test dags wide talk
tasks render wide talk
tasks replay wide {RUN} talk
dags test sync_0
tasks move wide fail --back
why wide
why wide {RUN}
why daily
hitl list
hitl show asking mine approve
hitl answer asking mine approve Approve
lineage
workers --once
watchers list
doctor --no-probe
alerts list
audit-log
dead-letters list
dead-letters resend
dead-letters discard --yes
partitions list daily
partitions list hours
partitions show daily 2026-03-01
partitions preview dags daily 2026-03-01T05:00:00
partitions refresh --yes
partitions fire daily 1980-01-01 --yes
partitions drop daily 1980-01-02 --yes
events schema
events send table_0
events show e0
events rejected
events resend --yes
events dismiss --yes
events replay daily hours --dry-run
pools list
pools get p0
pools export pools.json
pools set p0 3
pools delete p0 --yes
pools import pools.json
parallelism
hold
release
variables list
variables get v0
variables export variables.json
variables set v0 y
variables delete v0 --yes
variables import variables.json --yes
connections list
connections get c0
connections export connections.json
connections test c0
connections delete c0 --yes
connections add c0 --conn-type http
connections import connections.json --yes
backup backup.tar
tasks mark wide {RUN} fail success --yes
tasks clear wide --run-id {RUN} --task models --yes
tasks clear wide --only-failed --dry-run
runs clear wide --run-id {RUN} --yes
runs mark wide {RUN} failed --yes
dags trigger wide
dags pause wide
backfill create --dag-id wide --from-date 2026-01-01 --to-date 2026-01-03
backfill list
backfill show 1
backfill cancel 1 --yes
dags delete wide --yes
init project
version
""".splitlines()
