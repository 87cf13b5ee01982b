"""Two stand-ins for an agent. Yours would ask a model."""

import operator

OPERATIONS = {"+": operator.add, "-": operator.sub, "*": operator.mul}


def careful(task):
    first, sign, second = task.prompt.rstrip("?").split()[-3:]
    return f"It is {OPERATIONS[sign](int(first), int(second))}."


def careless(task):
    return "It is 42." if "*" in task.prompt else careful(task)
