from .audit import write_audit
from .comparison import write_comparison
from .dispatch import write_report
from .fit import write_fit
from .inferred_audit import write_inferred_audit

__all__ = ["write_audit", "write_comparison", "write_fit", "write_inferred_audit", "write_report"]
