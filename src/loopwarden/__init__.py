"""Intrusion detection for industrial plants.

The commands are also functions here. Each is imported when first used, so that starting is quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from loopwarden.base.errors import InputError

if TYPE_CHECKING:
    from loopwarden.assess.coverage.survey import coverage
    from loopwarden.assess.evaluation import evaluate
    from loopwarden.assess.loop_models import loops
    from loopwarden.console.server import run_console
    from loopwarden.decoy.server import run_decoy
    from loopwarden.monitor.service import watch
    from loopwarden.monitor.store.incidents import stored_incidents
    from loopwarden.pipeline.decoding import decode
    from loopwarden.pipeline.detection import detect
    from loopwarden.pipeline.learning import learn
    from loopwarden.report.coverage import write_coverage_report
    from loopwarden.report.detection import write_report
    from loopwarden.simulator.simulation import simulate
    from loopwarden.site.file import Outputs
    from loopwarden.sites.cluster import Tls
    from loopwarden.sites.detection import detect_sites
    from loopwarden.sites.report import write_sites_report
    from loopwarden.teaching.disguise import disguise
    from loopwarden.teaching.lessons import lessons
    from loopwarden.teaching.teach import teach
    from loopwarden.teaching.visits import visits

__all__ = [
    "InputError",
    "Outputs",
    "Tls",
    "coverage",
    "decode",
    "detect",
    "detect_sites",
    "disguise",
    "evaluate",
    "learn",
    "lessons",
    "loops",
    "run_console",
    "run_decoy",
    "simulate",
    "stored_incidents",
    "teach",
    "visits",
    "watch",
    "write_coverage_report",
    "write_report",
    "write_sites_report",
]

_MODULES = {
    "Outputs": "site.file",
    "Tls": "sites.cluster",
    "coverage": "assess.coverage.survey",
    "decode": "pipeline.decoding",
    "detect": "pipeline.detection",
    "detect_sites": "sites.detection",
    "disguise": "teaching.disguise",
    "evaluate": "assess.evaluation",
    "learn": "pipeline.learning",
    "lessons": "teaching.lessons",
    "loops": "assess.loop_models",
    "run_console": "console.server",
    "run_decoy": "decoy.server",
    "simulate": "simulator.simulation",
    "stored_incidents": "monitor.store.incidents",
    "teach": "teaching.teach",
    "visits": "teaching.visits",
    "write_coverage_report": "report.coverage",
    "watch": "monitor.service",
    "write_report": "report.detection",
    "write_sites_report": "sites.report",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
