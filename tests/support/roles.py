"""What each role may do, stated apart from the operations' own declarations, so that a slip in one is caught."""

RANKED = ["solver", "reader", "editor", "admin"]
SOLVER_MAY = {
    *("projects.list", "datasets.list", "datasets.get"),
    *("examples.list", "examples.stream", "examples.get", "artifacts.get", "artifacts.download"),
}
RUNNER_MAY = {"projects.list", "datasets.list", "datasets.get", "runs.start", "runs.list", "runs.get"}


def is_for_the_server(operation):
    area = operation.name.partition(".")[0]
    return area == "doctor" or (area == "projects" and operation.method != "GET")


def least_role(operation):
    area, is_write = operation.name.partition(".")[0], operation.method != "GET"
    if area in ("tokens", "deadLetters", "audit") or is_for_the_server(operation) or (area == "agents" and is_write):
        return "admin"
    if is_write or operation.name == "runs.open_trials":
        return "editor"
    return "solver" if operation.name in SOLVER_MAY else "reader"


def may(role, operation):
    return (
        operation.name in RUNNER_MAY if role == "runner" else RANKED.index(role) >= RANKED.index(least_role(operation))
    )
