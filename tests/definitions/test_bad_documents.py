"""Each fault names its line and its key."""

import json

import pytest

TASK = "d:\n  tasks:\n    t:\n      operator: stillair.BashOperator\n      bash_command: date\n"
BOMB = "x-0: &x0 [a, a, a, a, a, a, a, a, a]\n" + "".join(
    f"x-{n}: &x{n} [{', '.join([f'*x{n - 1}'] * 9)}]\n" for n in range(1, 12)
)
PARTITIONED = "  schedule:\n    __type__: PartitionedAssetTimetable\n    assets: [a]\n"

FAULTS = [
    (TASK + "      retrys: 2", 6, "d.tasks.t.retrys", "Did you mean 'retries'?"),
    (TASK + "      retries: many", 6, "d.tasks.t.retries", "whole number"),
    (TASK + "      trigger_rule: some", 6, "d.tasks.t.trigger_rule", "'some'"),
    (TASK + "      retry_delay: 1:30", 6, "d.tasks.t.retry_delay", "a duration such as"),
    (TASK + "      depends_on_past: nope", 6, "d.tasks.t.depends_on_past", "true or false"),
    (TASK + "      dependencies: [tt]", 6, "d.tasks.t.dependencies[0]", "Did you mean 't'?"),
    (TASK + "      dependencies: [t]", 6, "d.tasks.t.dependencies[0]", "cycle: t >> t"),
    (TASK + "      task_group_name: g", 6, "d.tasks.t.task_group_name", "no group called 'g'"),
    (TASK + "      expand: {env: gone.output}", 6, "d.tasks.t.expand.env", "no task called 'gone'"),
    (TASK + "      bash_command: id", 6, "d.tasks.t.bash_command", "also given at line 5"),
    (TASK + "      response_check_lambda: x", 6, "d.tasks.t.response_check_lambda", "is not run"),
    (TASK + "      on_retry_callback_name: f", 6, "d.tasks.t.on_retry_callback_name", "Give both"),
    (TASK + "      outlets: {file: x.yml, datasets: [a]}", 6, "d.tasks.t.outlets.file", "another file"),
    (TASK + "      env: !!python/object/apply:os.getcwd []", 6, "d.tasks.t.env", "!!python/object"),
    (TASK + "    u: {operator: nowhere.Thing}", 6, "d.tasks.u.operator", "No module named 'nowhere'"),
    (TASK + "    u: {operator: json.dumps}", 6, "d.tasks.u.operator", "an operator's class"),
    (TASK + "    u: {operator: BashOperator}", 6, "d.tasks.u.operator", "whole import path"),
    (TASK + "    u: {operator: stillair.BashOperator}", 6, "d.tasks.u", "'bash_command'"),
    (TASK + "    u:", 6, "d.tasks.u", "`operator`"),
    (TASK + "    a b: {}", 6, "d.tasks.a b", "not usable"),
    (TASK + "  shedule: '@daily'", 6, "d.shedule", "Did you mean 'schedule'?"),
    (TASK + "  schedule: 61 * * * *", 6, "d.schedule", "61 * * * *"),
    (TASK + "  schedule: {datasets: 'a & (b'}", 6, "d.schedule.datasets", "joined by"),
    (TASK + "  schedule: {__or__: [a, b], __and__: [c]}", 6, "d.schedule", "stand alone"),
    (TASK + "  schedule: {__or__: []}", 6, "d.schedule.__or__", "names no asset"),
    (TASK + "  schedule: {type: cron, value: '@daily'}", 6, "d.schedule", "Give the cron"),
    (TASK + "  tags: {__type__: builtins.list, items: [a], item: b}", 6, "d.tags.item", "only its `items`"),
    (TASK + "    u: {decorator: stillair.task, python_callable: os.getcwd, python_callable_fil: x}", 6,
     "d.tasks.u.python_callable_fil", "python_callable_fil"),
    (TASK + "  task_groups: {g: {tasks: {u: {}}}}", 6, "d.task_groups.g.tasks", "`task_group_name: g`"),
    (TASK + "      dependencies: [load.t]", 6, "d.tasks.t.dependencies[0]", "Did you mean 't'?"),
    (TASK + PARTITIONED + "    default_partition_mapper: IdentityMaper", 9,
     "d.schedule.default_partition_mapper", "Did you mean 'IdentityMapper'?"),
    (TASK + "  user_defined_macros: {token: hunter2}", 6, "d.user_defined_macros.token", "The value is ***."),
    (TASK + "  fail_fast: maybe", 6, "d.fail_fast", "true or false"),
    (TASK + "  params: a", 6, "d.params", "Give a dict"),
    (TASK + "  description: [a]", 6, "d.description", "a list. Give text"),
    (TASK + "  tags: [a, [b]]", 6, "d.tags[1]", "a list. Give text"),
    (TASK + "    u: {decorator: stillair.task, python_callable: [a]}", 6, "d.tasks.u.python_callable",
     "a list. Give text"),
    (TASK + "  schedule: {assets: {__type__: builtins.list, items: [1]}}", 6, "d.schedule.assets",
     "cannot hold 1"),
    (TASK + "  tags: [a", 6, None, "not valid YAML"),
    (TASK + "  start_date: 2026-02-30", 6, "d.start_date", "a date or time"),
    (TASK + "  start_date: 01/02/2026", 6, "d.start_date", "a date or time"),
    (TASK + "default: {default_args: {retries: x}}", 6, "default.default_args.retries", "whole number"),
    (TASK + "  timezone: Mars", 6, "d.timezone", "time zone"),
    (TASK + PARTITIONED + "    partition_mapper_config: {b: IdentityMapper}", 9,
     "d.schedule.partition_mapper_config.b", "No asset"),
    (TASK + PARTITIONED + "    mapper: IdentityMapper", 9, "d.schedule.mapper", "'mapper'"),
    (TASK + "  task_groups: {g: {parent_group_name: g}}", 6, "d.task_groups.g.parent_group_name", "cycle"),
    (TASK.replace("tasks", "taks"), 2, "d.taks", "Did you mean 'tasks'?"),
    (TASK + "  schedule: */5 * * * *", 6, None, "in quotes"),
    (TASK + "  schedule: @daily", 6, None, "in quotes"),
    (TASK + "  description: {{ ds }}", 6, "d.description", "starts with a template"),
    (TASK + "\tcatchup: true", 6, None, "not tabs"),
    (TASK + "  description: é\x00", 6, None, "control character"),
    (TASK + "---\n" + TASK, 7, None, "second YAML document"),
    (TASK + "  params: &p {a: *p}", 6, "d.params.a", "No anchor &p"),
    (TASK + "  params: " + "[" * 40 + "]" * 40, 6, None, "32 levels"),
    ("[" * 100_000, 1, None, "32 levels"),
    (BOMB + TASK, 1, None, "aliases written out"),
    (TASK + "#" * 2**20, 1, None, "over 1 MB"),
    (f"default: {{tags: {[*range(500)]}}}\n" + "".join(f"d{n}:\n" for n in range(500)), 1,
     "default", "Split"),
    ("", 1, None, "no DAG"),
    ("tasks: {}", 1, "tasks", "belongs to no DAG"),
]  # fmt: skip


@pytest.mark.parametrize(("source", "line", "field", "words"), FAULTS, ids=[each[3] for each in FAULTS])
def test_a_fault(load, source, line, field, words):
    loaded = load(source.encode())
    (error,) = loaded.report.errors
    assert words in error.message
    assert (error.file, error.line, error.field, loaded.dags) == ("dags.yaml", line, field, {})


@pytest.mark.parametrize(
    ("more", "field"),
    [
        ("      run_as_user: root", "d.tasks.t.run_as_user"),
        ("      task_id: other", "d.tasks.t.task_id"),
        ("      cwd: $HOME/x", "d.tasks.t.cwd"),
        ("  access_control: {role: [can_read]}", "d.access_control"),
        ("  default_args: {retrys: 2}", "d.default_args.retrys"),
        ("default: {default_args: {retrys: 2}}", "default.default_args.retrys"),
        ("default: {default_args: {catchup: true}}", "default.default_args.catchup"),
        (
            "  default_args: {colour: red}\ndefault: {tasks: {u: {decorator: stillair.task, "
            "python_callable: os.getcwd}}, default_args: {aws_conn_id: for_others}}",
            "d.default_args.colour",
        ),
    ],
)
def test_a_key_without_its_effect_is_a_warning(load, more, field):
    report = load(TASK + more).report
    assert [(each.line, each.field) for each in report.warnings] == [(6, field)]
    assert len(report.dags) == 1


def test_a_warning_does_not_quote_a_secret(load):
    (warning,) = load(TASK + "  params: {password: 01234567}").report.warnings
    assert warning.message == "d.params.password: YAML does not read it as text. Put it in quotes."


def test_one_bad_dag_leaves_the_others_even_on_one_line(load):
    task = {"operator": "stillair.EmptyOperator"}
    loaded = load(
        json.dumps({"bad": {"tasks": {"t": task | {"pool_slots": 0}}}, "good": {"tasks": {"t": task}}})
    )
    assert list(loaded.dags) == ["good"]
    assert [(each.dag_id, each.field) for each in loaded.report.errors] == [("bad", "bad.tasks.t.pool_slots")]


def test_a_fault_that_no_one_key_holds_still_leaves_the_other_dags(load):
    schedule = "{__type__: PartitionedAssetTimetable, __args__: [1], partition_mapper_config: {a: DayWindow}}"
    loaded = load(f"{TASK}  schedule: {schedule}\n{TASK.replace('d:', 'good:', 1)}")
    assert list(loaded.dags) == ["good"]
    assert [(each.dag_id, each.line, each.field) for each in loaded.report.errors] == [("d", 1, "d")]


def test_other_encodings_bad_json_and_a_fault_in_the_defaults(load, tmp_path):
    assert str(load((TASK + "# café").encode("cp1252")).report.errors[0]).startswith(
        "dags.yaml, line 6: The file is not UTF-8"
    )
    assert str(load('{\n"d": {},\n}', "d.json").report.errors[0]).count("The file is not valid JSON") == 1
    (tmp_path / "defaults.yml").write_text("tags: []\ncatchup: maybe")
    assert load(TASK).report.errors[0].message.endswith("(in defaults.yml, line 2)")
