"""The neural readers of lineage inference. torch is imported only when one needs it."""

from relayloop.models.lineage.loading import load_reader

__all__ = ["load_reader"]
