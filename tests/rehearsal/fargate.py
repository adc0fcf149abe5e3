"""Stands in for ECS: a task is its definition's own command, as a process in the image's folder.

It also authorizes each call against the caller's role. ministack cannot: it takes the cluster for every
call's resource, and knows neither `ecs:cluster` nor PassRole.
"""

import json
import re
import shutil
import uuid
from fnmatch import fnmatchcase

from stillair.local.variables import REGION
from tests.rehearsal.account import ACCOUNT
from tests.rehearsal.images import under
from tests.rehearsal.logs import ship
from tests.rehearsal.processes import start, stop

ECS = f"arn:aws:ecs:{REGION}:{ACCOUNT}"
SIGNALLED = 128


class Fargate:
    def __init__(self, account, background, image, folder, on_event):
        self.processes = {}
        self._account, self._background, self._image = account, background, image
        self._folder, self._on_event = folder, on_event
        self._tasks, self._by_token = {}, {}
        self.endpoint = f"http://{background.serve(self._answer)}"

    def close(self):
        for process in list(self.processes.values()):
            stop(process)

    def _answer(self, _, headers, body):
        operation, request = headers["X-Amz-Target"].rpartition(".")[2], json.loads(body)
        statements = self._account.statements_for(re.search("Credential=(.*?)/", headers["Authorization"])[1])
        for action, resource, context in self._needs(operation, request):
            if not any(_allows(each, action, resource, context) for each in statements):
                message = f"The caller is not authorized to perform: {action} on resource: {resource}"
                return 400, {}, json.dumps({"__type": "AccessDeniedException", "message": message}).encode()
        answer = {"RunTask": self._run, "ListTasks": self._list, "DescribeTasks": self._describe}[operation]
        return 200, {}, json.dumps(answer(request)).encode()

    def _needs(self, operation, request):
        action, cluster = f"ecs:{operation}", {"ecs:cluster": f"{ECS}:cluster/{request['cluster']}"}
        if operation != "RunTask":
            return [(action, arn, cluster) for arn in request.get("tasks", ["*"])]
        definition, service = self._definition(request), {"iam:PassedToService": "ecs-tasks.amazonaws.com"}
        return [
            (action, definition["taskDefinitionArn"], cluster),
            *(("iam:PassRole", definition[role], service) for role in ("taskRoleArn", "executionRoleArn")),
        ]

    def _definition(self, request):
        ecs = self._account.client("ecs")
        return ecs.describe_task_definition(taskDefinition=request["taskDefinition"])["taskDefinition"]

    def _list(self, request):
        wanted = f"family:{request['family']}", "RUNNING"
        tasks = list(self._tasks.values())
        return {
            "taskArns": [each["taskArn"] for each in tasks if (each["group"], each["lastStatus"]) == wanted]
        }

    def _describe(self, request):
        return {"tasks": [self._tasks[arn] for arn in request["tasks"] if arn in self._tasks]}

    def _run(self, request):
        if request["clientToken"] not in self._by_token:
            definition = self._definition(request)
            task = {
                "taskArn": f"{ECS}:task/{request['cluster']}/{uuid.uuid4().hex}",
                "clusterArn": f"{ECS}:cluster/{request['cluster']}",
                "group": f"family:{definition['family']}",
                "lastStatus": "RUNNING",
                "overrides": request["overrides"],
            }
            self._tasks[task["taskArn"]] = self._by_token[request["clientToken"]] = task
            self._background.run(self._live, definition, task)
        return {"tasks": [self._by_token[request["clientToken"]]], "failures": []}

    def _live(self, definition, task):
        (container,) = definition["containerDefinitions"]
        task_id, options = task["taskArn"].rpartition("/")[2], container["logConfiguration"]["options"]
        stream = f"{options['awslogs-stream-prefix']}/{container['name']}/{task_id}"
        process = self.processes[task["taskArn"]] = self._start(definition, container, task, task_id)
        where = self._account, definition["executionRoleArn"], options["awslogs-group"], stream
        self._background.run(ship, process.stdout, *where, self._background.problems)
        code = process.wait()
        del self.processes[task["taskArn"]]
        task |= {
            "lastStatus": "STOPPED",
            "stopCode": "EssentialContainerExited",
            "stoppedReason": "Essential container in task exited",
            "containers": [{"exitCode": code if code >= 0 else SIGNALLED - code}],
        }
        self._on_event(
            {
                "id": str(uuid.uuid4()),
                "account": ACCOUNT,
                "region": REGION,
                "time": "2026-01-01T00:00:00Z",
                "resources": [task["taskArn"]],
                "source": "aws.ecs",
                "detail-type": "ECS Task State Change",
                "detail": task,
            }
        )

    def _start(self, definition, container, task, task_id):
        image, (overrides,) = self._image, task["overrides"]["containerOverrides"]
        assert (container["image"], container["name"]) == (image.tag, overrides["name"])
        home = self._folder / task_id
        home.mkdir()
        metadata = self._background.serve(
            lambda *_: (200, {}, json.dumps({"TaskARN": task["taskArn"]}).encode())
        )
        variables = {
            **image.variables,
            **{each["name"]: each["value"] for each in container["environment"] + overrides["environment"]},
            "HOME": str(home),
            "ECS_CONTAINER_METADATA_URI_V4": f"http://{metadata}",
        }
        program, *words = (under(image.root, each) for each in container["entryPoint"] + container["command"])
        keys = self._account.assume(definition["taskRoleArn"])
        command = [shutil.which(program, path=variables["PATH"]), *words]
        return start(command, image.folder, self._account.variables(keys, variables))


def _allows(statement, action, resource, context):
    def matches(value, patterns):
        return any(
            fnmatchcase(value, each) for each in ([patterns] if isinstance(patterns, str) else patterns)
        )

    if not matches(action, statement["Action"]):
        return False
    conditions = statement.get("Condition", {})
    assert statement["Effect"] == "Allow" and conditions.keys() <= {"ArnEquals", "StringEquals"}
    return matches(resource, statement["Resource"]) and all(
        context.get(key) == value for each in conditions.values() for key, value in each.items()
    )
