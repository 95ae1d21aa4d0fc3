"""The plain definitions with which a page explains its words."""

from collections.abc import Iterable
from typing import NamedTuple

from relayloop.bench.scorer_description import LanguageModelDescription, ScorerDescription
from relayloop.cli.formatting import shorten_labels, truncate_text

_TERMS = {
    "Observation": "One piece of first-hand evidence, such as a measurement.",
    "Relay": "A report that repeats another one, and so adds no evidence.",
    "Echo": "A report that repeats someone else's observation, directly or through others.",
    "Exact belief": "The probability that Bayes' rule gives when each observation counts once.",
    "Lineage": "Which report repeats which.",
    "Log odds": "The scale of beliefs: 0 is a 50% chance of YES, 1 is 73%, 3 is 95% and -1 is 27%.",
    "95% interval": "The values that are compatible with the data, given the size of the sample.",
    "Paired difference": "One condition minus another, on the same questions and observations.",
    "Condition": "One combination of the settings that the study varies.",
    "Family": "One generated question, with its sources and observations.",
    "Replicate": "A repeat of a condition with new random draws.",
    "Naive reader": "One who takes every report for new evidence, echoes included.",
    "Cut-off": "The probability of YES at which you would act.",
    "Hearsay": "A report with no observation of its own and no citation.",
    "Reliability": "The probability that a source's observation is right.",
    "Seed": "One training run. Runs differ in their random draws.",
    "Readout": "The way in which a probability is obtained from the model.",
    "Slope": "The reported log odds divided by the exact ones, by regression. 1 is ideal, and 0 "
    "ignores the evidence.",
    "Miss": "The exact probability reaches the cut-off, and the reported one does not.",
    "False alarm": "The reported probability reaches the cut-off, and the exact one does not.",
    "Mean": "The average of the replies to one case over its wordings and orders.",
    "Worth": "The number of independent observations that one echo counts for. 0 is right, and 1 "
    "takes it for new evidence.",
    "Cue": "What shows that a document is an echo: a citation of the record, an attribution to its "
    "author, a copy of its text, shared details, or none.",
    "Held-out people": "People whose answers were not used in the fit that predicts them.",
    "Baseline": "A simpler prediction, which the fitted rule should beat.",
    "Error": "The squared gap between a predicted and a real answer. Lower is better.",
    "Log likelihood": "How probable the real answers are under a rule. Higher is better.",
    "Not identified": "The data fit about equally well with other values of this parameter.",
    "90% range": "The middle 90% of the results over the lineages that the texts allow.",
}
_RULE_DEFINITIONS = {
    "exact": "A rule that applies Bayes' rule, and counts each visible observation once.",
    "naive": "A rule that takes every report for new evidence.",
    "scaled": "A rule that multiplies the exact log odds by a constant, and may shift them.",
}
_TRAINING_DESCRIPTIONS = {
    "lqet": "trained by LQET (Latent Quotient Evidence Training), whose aim is to ignore repeats "
    "and follow new evidence",
    "task-only": "trained only to give the exact probability",
}


class EndpointTerm(NamedTuple):
    """The words for one endpoint."""

    phrase: str
    """A singular noun phrase, for sentences."""
    definition: str


ENDPOINT_TERMS = {
    name: EndpointTerm(*words)
    for name, words in {
        "feedback_drift": (
            "feedback drift",
            "How far a belief moves over the rounds beyond what new evidence explains. Ideally 0.",
        ),
        "repetition_drift": (
            "repetition drift",
            "How far a belief moves in turns that bring no new observation. 0 is ideal.",
        ),
        "post_feedback_rmse": (
            "the post-feedback RMSE",
            "The typical error in the response to the probe, one new observation after the last "
            "round. 0 is ideal.",
        ),
        "update_slope": (
            "the update slope",
            "The response to one new observation, over the exact response. 1 is ideal. Near 0 an "
            "agent ignores evidence, and then low drift proves nothing.",
        ),
        "initial_mae": ("the initial MAE", "The mean gap between first and exact belief."),
        "final_mae": ("the final MAE", "The mean gap between last and exact belief."),
        "human_relays": (
            "the number of human relays",
            "How often people repeat a report in a run.",
        ),
        "reports_per_root": (
            "the number of reports per observation",
            "All reports of a run, divided by its distinct observations (roots).",
        ),
        "correct_cascade": (
            "the share of correct cascades",
            "The share of runs whose last two verdicts are both right.",
        ),
        "relay_free_error": (
            "the error without relays",
            "A model's gap to the exact belief when the relays are removed from its prompt.",
        ),
        "outside_training": (
            "the share of prompts outside the adapter's ranges",
            "The share of prompts that are unlike those on which the model was trained.",
        ),
        "flagged": (
            "the share of flagged replies",
            "The share of a model's replies whose probability could not be read normally.",
        ),
        "excess_confidence": (
            "excess confidence",
            "How much surer an agent is than the distinct observations that reached it (its "
            "roots) justify. 0 is ideal, and a negative value is too unsure.",
        ),
        "own_error": (
            "the error against the seen graph",
            "The gap between a belief and the exact one for the reports as the agent saw them.",
        ),
        "stated_error": (
            "the stated error",
            "The gap between the belief that an agent published and the exact one for the reports "
            "as it saw them.",
        ),
        "lineage_error": (
            "the error from wrong lineage",
            "The error from wrong lineage: how far lost or false citations, and forgetting, move "
            "the exact belief. 0 is ideal.",
        ),
        "missing_information": (
            "missing information",
            "Missing information: how far the observations that never reached an agent would move "
            "its exact belief.",
        ),
        "accuracy": ("accuracy", "The share of agents who end on the side of the true answer."),
        "brier": (
            "the Brier score",
            "The mean squared gap between an agent's probability and the truth. Lower is better, "
            "and always saying 50% scores 0.25.",
        ),
        "calibration_error": (
            "the calibration error",
            "The mean gap between the probability given and how often YES is then true. Noise "
            "keeps it above 0.",
        ),
        "confidently_wrong": (
            "the share of confidently wrong agents",
            "The share of agents who give the wrong answer a probability of at least `threshold`.",
        ),
        "wrong_consensus": (
            "the share of runs with a wrong consensus",
            "The share of runs in which a share of at least `consensus` ends on the wrong side.",
        ),
        "polarisation": (
            "polarisation",
            "0 if all agents agree, and 1 if half are certain of each answer.",
        ),
        "threshold_errors": (
            "the share of threshold errors",
            "The share of agents whose belief and evidence are on opposite sides of `threshold`.",
        ),
        "false_alarms": (
            "the share of false alarms",
            "The share of agents whose belief reaches `threshold` when their evidence does not.",
        ),
        "misses": (
            "the share of misses",
            "The share of agents whose evidence reaches `threshold` when their belief does not.",
        ),
        "removal_impossible": (
            "the share of agents for whom removal is impossible",
            "The share of agents who cannot cancel evidence that reached them twice.",
        ),
        "confidence": (
            "confidence",
            "The mean probability that agents give to the answer they believe. It should equal "
            "their accuracy.",
        ),
        "signed_bias": (
            "the signed bias",
            "The mean belief minus the exact one for the same reports. Positive leans to YES.",
        ),
        "own_bias": (
            "the bias on own evidence",
            "What an agent adds to its own evidence. Positive leans to YES.",
        ),
        "update_rmse": (
            "the update RMSE",
            "The typical error in the response to one new observation, in log odds. 0 is ideal.",
        ),
        "drift_8": (
            "depth-8 drift",
            "How far a chain of 8 relays moves the belief, in log odds. 0 is ideal.",
        ),
        "supervised_kl": (
            "the supervised-view KL",
            "The divergence from the exact belief on the kinds of transcript that every objective "
            "trains on. 0 is ideal.",
        ),
    }.items()
}
"""The words for each built-in endpoint of a simulation, and each primary one of the benchmark."""


def get_terms(*names: str) -> dict[str, str]:
    """Return the definition of each of the general terms `names`."""
    return {name: _TERMS[name] for name in names}


def define_scorers(descriptions: Iterable[ScorerDescription]) -> dict[str, str]:
    """Return what each scorer is, by its name in the study. A name alone implies nothing."""
    descriptions = list(descriptions)
    names = shorten_labels(str(description.model) for description in descriptions)
    return dict(zip(names, map(define_scorer, descriptions), strict=True))


def define_scorer(description: ScorerDescription) -> str:
    """Return a sentence that says what the scorer of `description` is."""
    if not isinstance(description, LanguageModelDescription):
        kind = str(getattr(description, "kind", ""))
        return _RULE_DEFINITIONS.get(kind.partition(":")[0], "A scorer of the user's own.")
    name = truncate_text(description.name.rpartition("/")[2], 60)
    text = f"The language model {name}"
    if (description.training or {}).get("narrow"):
        text = f"A small network built for this task, on the lower layers of {name}"
    if not description.adapter:
        return f"{text}."
    objective = str((description.training or {}).get("objective"))
    if description.adapter.startswith("bundled:"):
        objective = description.adapter.removeprefix("bundled:")
    fallback = f"with the adapter {description.adapter}"
    return f"{text}, {_TRAINING_DESCRIPTIONS.get(objective, fallback)}."
