"""Evidence, exact targets, matched families, metrics and statistics. Nothing here needs torch."""

import lazy_loader

from relayloop.common.errors import InputError

# __init__.pyi lists the public names. Each is imported on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__all__ += ["InputError"]
