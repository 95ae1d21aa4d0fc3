from .agent_state import Mind
from .agents.human import HumanAgent
from .agents.model import ModelAgent
from .agents.source import SourceAgent
from .benchmarks.echo import measure_echoes
from .benchmarks.evaluation import evaluate
from .benchmarks.weighting import weighting
from .fitting.datasets import read_judgments
from .fitting.fit import Fit, fit
from .fitting.judgments import Judgments
from .lockstep import lockstep
from .message import Message
from .model import FeedbackModel
from .results.reader import Results, read_results
from .rules.belief import BeliefRule
from .rules.learning import Adjustment, Experience, LearningRule
from .rules.relay import RelayRule
from .rules.trust import Encounter, TrustRule, compute_confidence
from .scenario.schema import Scenario
from .setup.agent_config import AgentConfig
from .studies.crossing import find_crossings
from .studies.estimate import estimate
from .studies.json_schema import json_schema
from .studies.runner import RunsFailed, run
from .studies.sample_size import SampleSizePlan, plan_sample_size
from .studies.study import Study, load_study

__all__ = [
    "Adjustment",
    "AgentConfig",
    "BeliefRule",
    "Encounter",
    "Experience",
    "FeedbackModel",
    "Fit",
    "HumanAgent",
    "Judgments",
    "LearningRule",
    "Message",
    "Mind",
    "ModelAgent",
    "RelayRule",
    "Results",
    "RunsFailed",
    "SampleSizePlan",
    "Scenario",
    "SourceAgent",
    "Study",
    "TrustRule",
    "compute_confidence",
    "estimate",
    "evaluate",
    "find_crossings",
    "fit",
    "json_schema",
    "load_study",
    "lockstep",
    "measure_echoes",
    "plan_sample_size",
    "read_judgments",
    "read_results",
    "run",
    "weighting",
]
