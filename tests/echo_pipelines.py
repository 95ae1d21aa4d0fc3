"""Pipelines with planted behaviour. Each reads only the text of its documents."""

import math
import re


def read_vote(document):
    return -1 if re.search(r"\b(no|not)\b", document, re.I) else 1


def count_all_votes(documents):
    return sum(map(read_vote, documents))


def count_distinct_votes(documents):
    """Count each record number once. A document without one reports no observation."""
    records = {
        match[0]: read_vote(document)
        for document in documents
        if (match := re.search(r"\b[A-Z]-\d+", document))
    }
    return sum(records.values())


def compute_probability(log_odds):
    return 1 / (1 + math.exp(-log_odds))


def count_twice(question, documents):
    return compute_probability(0.5 * count_all_votes(documents))


def read_correctly(question, documents):
    return compute_probability(0.5 * count_distinct_votes(documents))
