"""The page of metrics, from the objects that declare them."""

from collections import defaultdict
from collections.abc import Iterator

from prometheus_client.metrics import MetricWrapperBase

from evalstore_runtime.observability.probes import ScrapedGauge
from scripts.reference.markdown import code, prose, table
from scripts.reference.source import PROCESSES, modules

_EVERY_PROCESS = "Every process"
# Which processes use each module of the shared runtime.
_USERS = {
    "evalstore_runtime.amqp.rpc": ["API", "artifact store"],
    "evalstore_runtime.amqp.work": ["worker"],
    "evalstore_runtime.observability.probes": [_EVERY_PROCESS],
}

_INTRODUCTION = """\
Each process serves its metrics at `/metrics`, in Prometheus's format. [Operating](../topics/operating.md#metrics)
explains their labels and suggests alerts."""


def page() -> Iterator[str]:
    yield from ("# Metrics", _INTRODUCTION)
    rows = defaultdict(set)
    for module in modules():
        for member in vars(module).values():
            for metric in member if isinstance(member, list) else [member]:
                if isinstance(metric, MetricWrapperBase | ScrapedGauge):
                    for process in _USERS.get(module.__name__) or [PROCESSES[module.__name__.partition(".")[0]]]:
                        rows[process].add(_row(metric))
    for process in (_EVERY_PROCESS, *PROCESSES.values()):
        yield f"## {process[0].upper()}{process[1:]}"
        yield table(("Metric", "Type", "Labels", "Meaning"), sorted(rows[process]))


def _row(metric: MetricWrapperBase | ScrapedGauge) -> tuple[str, ...]:
    if isinstance(metric, ScrapedGauge):
        return code(metric.name), "gauge", code(metric.label) if metric.label else "", prose(metric.meaning)
    (family,) = metric.describe()
    name = f"{family.name}_total" if family.type == "counter" else family.name
    # prometheus_client has no public way to ask for the labels of a metric that has no sample yet.
    return code(name), family.type, ", ".join(map(code, metric._labelnames)), prose(family.documentation)
