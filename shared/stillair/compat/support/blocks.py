"""Airflow's classes that know which `with DAG` and `with TaskGroup` blocks are open. Factories ask them."""

from stillair.sdk.authoring import scope
from stillair.sdk.authoring.dag import DAG
from stillair.sdk.authoring.groups import TaskGroup


class DagContext:
    get_current = get_current_dag = staticmethod(scope.current_dag)
    push = push_context_managed_dag = staticmethod(DAG.__enter__)

    @staticmethod
    def pop() -> DAG | None:
        if dag := scope.current_dag():
            dag.__exit__()
        return dag

    pop_context_managed_dag = pop


class TaskGroupContext:
    push = push_context_managed_task_group = staticmethod(TaskGroup.__enter__)

    @staticmethod
    def get_current(dag: DAG | None = None) -> TaskGroup | None:
        dag, group = scope.placement(dag, None)
        return group or (dag.task_group if dag else None)

    @staticmethod
    def pop() -> TaskGroup:
        return scope.current().groups.pop()

    get_current_task_group = get_current
    pop_context_managed_task_group = pop
