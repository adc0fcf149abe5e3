"""Two environments of one project, from one build, in one account."""

from stillair.deploy.cloudformation import logical_id


def test_each_stack_has_its_own_variables_secrets_roles_and_runs(account, dev, prod):
    stacks = {"dev": dev, "prod": prod}
    for name, stack in stacks.items():
        for line in (
            f"variables set owner {name}-team",
            f"connections add warehouse --conn-uri http://{name}-db",
        ):
            result = stack.attempt(*line.split(), "--env", name)
            assert result.returncode == 0, result.stderr
    runs = {name: stack.trigger("look") for name, stack in stacks.items()}
    for (name, stack), prefix in zip(stacks.items(), ("acme-dev", "airflow"), strict=True):
        results = stack.results(runs[name])
        assert results["measure"] == 500_000
        assert results["on_lambda"].pop("memory") == {"dev": "1024", "prod": "2048"}[name]
        assert results["on_fargate"].pop("memory") is None
        for task_id, queue in (("on_lambda", "default"), ("on_fargate", "heavy")):
            assert results[task_id].pop("role").startswith(f"{stack.name}-{logical_id('Tasks', queue)}Role")
            assert results[task_id] == {"stage": name, "variable": f"{name}-team", "host": f"{name}-db"}
            left = account.client("ssm").get_parameter(
                Name=f"/{prefix}/variables/left_by_{task_id}", WithDecryption=True
            )
            assert left["Parameter"]["Value"] == name
        assert [each["run_id"] for each in stack.ask("runs", "list", "look")] == [runs[name][1]]


def test_a_task_cannot_reach_the_other_stack(account, dev, prod):
    def calls(stack, prefix):
        secret, parameter = f"{prefix}/variables/kept", f"/{prefix}/variables/stored"
        account.client("secretsmanager").create_secret(Name=secret, SecretString="1")
        account.client("ssm").put_parameter(Name=parameter, Value="1", Type="String")
        keys = {"Keys": [{"pk": {"S": "none"}, "sk": {"S": "none"}}]}
        each = [
            ("secretsmanager", "get_secret_value", {"SecretId": secret}),
            ("ssm", "get_parameter", {"Name": parameter}),
            ("s3", "list_objects_v2", {"Bucket": stack.made.outputs["Bucket"]}),
            ("dynamodb", "batch_get_item", {"RequestItems": {f"{stack.name}-runs": keys}}),
        ]
        return {f"{stack.name} {call[0]}": call for call in each}

    of_dev, of_prod = calls(dev, "acme-dev"), calls(prod, "airflow")
    for stack, own in ((dev, of_dev), (prod, of_prod)):
        answers = stack.results(stack.trigger("call", **of_dev, **of_prod))["call"]
        assert answers == {name: name in own for name in of_dev | of_prod}


def test_an_operator_cannot_reach_the_other_stack(dev, prod):
    result = dev.attempt("dags", "list", "--env", "prod")
    assert result.returncode == 2
    assert "AWS denied" in result.stderr
    assert prod.attempt("dags", "list", "--env", "prod").returncode == 0
