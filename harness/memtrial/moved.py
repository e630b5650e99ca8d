"""What a result that was pickled with 0.1.0 needs in order to load: the old names of its classes."""

from memtrial.releases import ReviewOutcome
from memtrial.runner.results import CallResult
from memtrial_memory.internal import MovedModules

IMPORTER = MovedModules(
    {
        "memtrial.proposals.reviews": ["memtrial.releases", __name__],
        "memtrial.runner.records": [__name__],
        "memtrial.tracing": [],
        "memtrial.tracing.publishing": ["memtrial.publishing.publisher"],
        "memtrial.tracing.sending": ["memtrial.publishing.sending"],
        "memtrial.trials.blocks": ["memtrial.arms.blocks"],
        "memtrial.trials.estimate": ["memtrial.execution.estimate"],
        "memtrial.trials.trial": ["memtrial.trials.record", "memtrial.results"],
    }
)
Outcome, Called = ReviewOutcome, CallResult
