"""Experiments: several trials that share a control and one error budget. `execution.experiment` runs them."""
