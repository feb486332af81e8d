"""Thresholds on a model's raw outputs. They hold for one set of weights, and so are stored with them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Calibration:
    """The defaults are those of the model of 0.2.0, whose files store none."""

    aorta_bias: float = -0.5
    iliac_bias: float = 1.5
    """Added to the outliner's logits before they are cut at zero."""
    sure_logit: float = 4.0
    least_peak_logit: float = 4.0
    """A piece of the locator's mask counts if it reaches the first, and a scan has no aorta unless one reaches this."""
    sure_of_front: float = 14.0
    sure_of_head: float = 19.0
    """From these confidences of the locator on, it isn't tried whether the scan fits better when flipped."""
    convincing_flip: float = 12.0
    surer_by: float = 1.2
    """A flipped scan must reach that confidence, and this multiple of the stored one's, for a refusal."""
    least_ostium_chance: float = 0.5
    least_level_chance: float = 0.3
    """An ostium or the renal level is withheld unless its heatmap gathers this much round its peak."""
    level_bias_mm: float = 0.0
    """Added to the height of the renal level's peak."""
    least_aorta_confidence: float = 0.85
    least_iliac_confidence: float = 0.8
    least_external_confidence: float = 0.75
    """Below these, a part's values are withheld."""
    doubtful_logit: float = 2.0
    """The wall might as well lie where the outliner's logits are this far from zero."""
