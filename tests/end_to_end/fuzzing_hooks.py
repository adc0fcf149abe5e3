"""Schemathesis's hooks: most made-up ids give way to real ones, so that requests get past the 404."""

import json
import os
from random import Random

import schemathesis

REAL = json.loads(os.environ["REAL_IDS"])
KEPT_AS_MADE = 0.2


@schemathesis.hook
def before_call(context, case, kwargs):
    chance = Random(repr((case.operation.label, case.path_parameters, case.query, case.body)))
    # Whatever is deleted is gone for the routes that follow.
    real = REAL["spare"] if case.method == "DELETE" else chance.choice(REAL["scenes"])
    if chance.random() < KEPT_AS_MADE:
        return
    for given in (case.path_parameters, case.query, case.body):
        for name in sorted(given.keys() & real.keys()) if isinstance(given, dict) else ():
            if isinstance(given[name], type(real[name])):
                given[name] = real[name]
