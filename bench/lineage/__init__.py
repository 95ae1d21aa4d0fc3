"""Infer who copied whom from the text of posts. `models.lineage` has the neural readers."""

from relayloop.bench.evidence.table_layout import TableLayout
from relayloop.bench.lineage.inference import infer_lineage
from relayloop.bench.lineage.inferred_audit import InferredAudit, audit_posts
from relayloop.bench.lineage.post_table import read_posts
from relayloop.bench.lineage.records import Post, PostReader, Proposal, Readings

__all__ = [
    "InferredAudit",
    "Post",
    "PostReader",
    "Proposal",
    "Readings",
    "TableLayout",
    "audit_posts",
    "infer_lineage",
    "read_posts",
]
