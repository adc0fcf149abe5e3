"""A stack's alarms, in the words of their descriptions in CloudWatch."""

import re

from docs.generator.markdown import code, paragraphs, prose
from stillair.deploy.cloudformation import STACK
from stillair.deploy.resources.alarms import alarms_of, function_of
from stillair.deploy.settings import Settings

QUEUE = "NAME"
_COMMAND = re.compile(r"stillair [a-z][\w -]*? --stack STACK")


def alarms() -> str:
    stage = Settings.model_validate({"name": "a", "environments": {"a": {}}, "queues": {QUEUE: {}}}).stages[
        "a"
    ]
    # On a stack, CloudFormation puts the real names in their place.
    stand_ins = {
        STACK: "STACK",
        "${Scheduler}": "the scheduler",
        "${Notifier}": "the notifier",
        function_of(QUEUE, stage.queues.pop("default")): "the queue's function",
    }

    def text(words: str) -> str:
        for reference, name in stand_ins.items():
            words = words.replace(reference, name)
        return prose(_COMMAND.sub(lambda found: code(found[0]), words))

    return paragraphs(
        *(
            f"**{code(each.title)}**: {text(each.meaning)} {text(each.action)}"
            for each in alarms_of(stage).values()
        )
    )


BLOCKS = {"alarms": alarms}
