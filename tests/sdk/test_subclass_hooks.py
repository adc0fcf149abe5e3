"""Methods that a subclass overrides or calls, where it would otherwise succeed with their work undone."""

from datetime import UTC, datetime

from stillair import DAG, BaseNotifier, BaseOperator, BashOperator, PythonOperator, SkipMixin, task
from tests.sdk.support import returned, run


def test_execute_callable_is_called_and_a_notifier_renders_its_own_text():
    sent = []

    class Doubling(PythonOperator):
        def execute_callable(self):
            return 2 * super().execute_callable()

    class Note(BaseNotifier):
        def notify(self, context):
            sent.append(self.render_template("{{ ti.task_id }} ended", context))

    with DAG("d") as dag:
        Doubling(
            task_id="t",
            python_callable=lambda n, ti: [n, ti.task_id],
            op_args=[1],
            on_success_callback=Note(),
        )

    assert (returned(run(dag, "t")), sent) == ([1, "t", 1, "t"], ["t ended"])


def test_each_step_of_a_try_goes_through_the_method_that_a_subclass_overrides(tmp_path):
    (tmp_path / "one.sql").write_text("select {{ 1 + 1 }}\n")
    steps = [
        *("resolve_template_files", "get_template_env", "prepare_template", "render_template_fields"),
        *(
            "render_template",
            "pre_execute",
            "execute",
            "determine_kwargs",
            "execute_callable",
            "post_execute",
        ),
    ]
    called = []

    def noting(name):
        def method(self, *args, **kwargs):
            called.append(name)
            return getattr(PythonOperator, name)(self, *args, **kwargs)

        return method

    noted = type("Noted", (PythonOperator,), {name: noting(name) for name in steps})
    with DAG("d", template_searchpath=tmp_path) as dag:
        noted(task_id="t", python_callable=lambda sql: sql, op_args=["one.sql"], templates_exts=[".sql"])

    assert returned(run(dag, "t")) == "select 2"
    assert list(dict.fromkeys(called)) == steps


def test_an_overriding_execute_callable_finds_the_context_keys_in_op_kwargs():
    class Own(PythonOperator):
        def execute_callable(self):
            return self.python_callable(*self.op_args, **self.op_kwargs)

    with DAG("d") as dag:
        Own(task_id="t", python_callable=lambda n, run_id: [n, run_id], op_kwargs={"n": 1})

    assert returned(run(dag, "t")) == [1, "run"]


def test_an_error_in_a_template_file_names_the_file(tmp_path, capsys):
    (tmp_path / "broken.sh").write_text("true\necho {{ unknown }}\n")
    with DAG("d", template_searchpath=tmp_path) as dag:
        BashOperator(task_id="t", bash_command="broken.sh")

    assert "'unknown' is undefined" in run(dag, "t").error
    assert 'broken.sh", line 2' in "".join(capsys.readouterr())


def test_an_operator_in_no_dag_and_a_function_in_a_field_are_rendered_in_a_try():
    with DAG("d") as dag:

        @task
        def wrapper(**context):
            inner = BashOperator(task_id="inner", bash_command="echo {{ run_id }}")
            inner.render_template_fields(context)
            return inner.execute(context)

        wrapper()
        BashOperator(task_id="made", bash_command=lambda context, jinja_env: f"echo {context['run_id']}")

    assert [returned(run(dag, name)) for name in ("wrapper", "made")] == ["run", "run"]


def test_mapped_params_are_merged_with_the_shared_ones_and_the_dags():
    with DAG("d", params={"env": "dev", "table": "none"}) as dag:
        command = "echo {{ params.env }} {{ params.schema }}.{{ params.table }}"
        shared = BashOperator.partial(task_id="t", bash_command=command, params={"schema": "sales"})
        shared.expand(params=[{"table": "orders"}, {"table": "users", "schema": "crm"}])

    assert [returned(run(dag, "t", map_index=index)) for index in (0, 1)] == [
        "dev sales.orders",
        "dev crm.users",
    ]


def test_log_fields_follow_the_message_and_a_sensitive_one_is_hidden(capsys):
    class Load(BaseOperator):
        def execute(self, context):
            self.log.bind(table="orders").info(
                "Loaded %d rows", 3, share="5%", level="a b", password="hunter2"
            )
            self.log.info("Sent", headers={"api_key": "hunter2", 1: None})

    with DAG("d") as dag:
        Load(task_id="t")
    returned(run(dag, "t"))

    assert capsys.readouterr().out.splitlines() == [
        "INFO Loaded 3 rows table=orders share=5% level='a b' password=***",
        "INFO Sent headers={'api_key': '***', 1: None}",
    ]


def test_skip_takes_airflow_2s_arguments():
    class Skips(BaseOperator, SkipMixin):
        def execute(self, context):
            self.skip(context["dag_run"], None, self.downstream_list)

    with DAG("d") as dag:
        Skips(task_id="t") >> BaseOperator(task_id="after")

    assert run(dag, "t").skips == ["after"]


def test_execute_complete_and_the_triggers_for_other_dags_and_triggering_in_a_loop(lab):
    lab.publish("""
        from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunLink
        from airflow.providers.standard.sensors.date_time import DateTimeSensorAsync
        from airflow.providers.standard.triggers.external_task import DagStateTrigger, WorkflowTrigger

        def completing(base):
            return type("Completing", (base,), {
                "execute_complete": lambda self, context, event=None: str(event),
                "operator_extra_links": [TriggerDagRunLink()] if base is TriggerDagRunOperator else [],
            })

        class Defers(BaseOperator):
            def __init__(self, trigger, **kwargs):
                super().__init__(**kwargs)
                self.trigger = trigger

            def execute(self, context):
                self.defer(trigger=self.trigger, method_name="ended")

            def ended(self, context, event):
                return event if isinstance(event, dict) else event[1]["first"]

        with DAG("other") as other:
            EmptyOperator(task_id="only")

        with DAG("d"):
            @task
            def loop(**context):
                for name in ("second", "third"):
                    TriggerDagRunOperator(
                        task_id="inner", trigger_dag_id="other", trigger_run_id=name, logical_date=None
                    ).execute(context)

            @task
            def read():
                return sorted(run.run_id for run in other.get_dagruns_between(DAY, DAY)), other.is_paused

            DAY = datetime.fromisoformat("2020-03-04T00:00:00+00:00")
            started = completing(TriggerDagRunOperator)(
                task_id="start", trigger_dag_id="other", trigger_run_id="first", logical_date=DAY,
                wait_for_completion=True, deferrable=True,
            )
            completing(DateTimeSensorAsync)(task_id="time", target_time=DAY)
            completing(ExternalTaskSensor)(task_id="external", external_dag_id="other", deferrable=True)
            completing(ExternalTaskSensor)(
                task_id="failed", external_dag_id="other", deferrable=True,
                allowed_states=["failed"], failed_states=["success"],
            )
            only = WorkflowTrigger("other", ["first"], external_task_ids=["only"], allowed_states=["success"])
            Defers(task_id="tasks", trigger=only)
            Defers(task_id="runs", trigger=DagStateTrigger("other", ["success"], ["first"]))
            started >> [loop(), read()]
    """)

    ran = lab.run("d", datetime(2020, 3, 4, tzinfo=UTC))
    results = {task.task_id: task.return_value for task in ran.tasks}

    assert results.pop("start").endswith("'first': <RunState.SUCCESS: 'success'>})")
    assert results == {
        "time": "2020-03-04 00:00:00+00:00",
        "external": "{'status': 'success'}",
        "failed": "{'status': 'failed'}",
        "tasks": {"status": "success"},
        "runs": "success",
        "loop": None,
        "read": [["first"], False],
    }
    assert sorted(run.run_id for run in lab.runs("other")) == ["first", "second", "third"]
