import relayloop.common.errors

from . import lineage
from .auditing.accounting import Account, audit
from .auditing.exports import graphml, prov_json
from .echo.analysis import EchoStudy, read_echo_study
from .evidence.files import parse_transcript, read_transcript, serialize_transcript
from .evidence.records import Calibration, EvidenceContext, KnownReliability, Report
from .evidence.transcript import Transcript
from .families.export import json_lines
from .families.family import Family
from .families.overlap import check_disjoint
from .families.splits import SPLITS, draw_families
from .metrics.comparison import Comparison, compare
from .metrics.evaluation import Evaluation, read_evaluation
from .prompts.calculator import calculate
from .prompts.render import render
from .scorer import Scorer
from .targets import exact_log_odds, logit, naive_log_odds, sigmoid
from .weighting.analysis import Weighting, read_weighting

InputError = relayloop.common.errors.InputError

__all__ = [
    "SPLITS",
    "Account",
    "Calibration",
    "Comparison",
    "EchoStudy",
    "Evaluation",
    "EvidenceContext",
    "Family",
    "InputError",
    "KnownReliability",
    "Report",
    "Scorer",
    "Transcript",
    "Weighting",
    "audit",
    "calculate",
    "check_disjoint",
    "compare",
    "draw_families",
    "exact_log_odds",
    "graphml",
    "json_lines",
    "lineage",
    "logit",
    "naive_log_odds",
    "parse_transcript",
    "prov_json",
    "read_echo_study",
    "read_evaluation",
    "read_transcript",
    "read_weighting",
    "render",
    "serialize_transcript",
    "sigmoid",
]
