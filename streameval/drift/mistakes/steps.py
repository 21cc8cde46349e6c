"""The former home of `ConfusionSteps`."""

from streameval.drift.mistakes.baseline import ConfusionSteps

Steps = ConfusionSteps
