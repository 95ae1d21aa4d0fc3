from .canvas import save
from .comparison import plot_components, plot_generalisation, plot_selectivity
from .contrasts import plot_contrasts
from .echo import plot_echoes
from .endpoints import plot_endpoints
from .episodes import plot_episodes
from .fit import plot_fit
from .heatmap import plot_heatmap
from .losses import plot_losses
from .observed import plot_observed
from .provenance import plot_contributions, plot_provenance
from .reliability import plot_reliability
from .rounds import plot_beliefs, plot_trust
from .weighting import plot_errors, plot_slopes, plot_weighting

__all__ = [
    "plot_beliefs",
    "plot_components",
    "plot_contrasts",
    "plot_contributions",
    "plot_echoes",
    "plot_endpoints",
    "plot_episodes",
    "plot_errors",
    "plot_fit",
    "plot_generalisation",
    "plot_heatmap",
    "plot_losses",
    "plot_observed",
    "plot_provenance",
    "plot_reliability",
    "plot_selectivity",
    "plot_slopes",
    "plot_trust",
    "plot_weighting",
    "save",
]
