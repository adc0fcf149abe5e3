def pod_mutation_hook(pod):
    for variable in pod.spec.containers[0].env or ():
        if variable.name == "WHO":
            variable.value += " and a policy"
