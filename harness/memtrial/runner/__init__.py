"""Making calls: concurrency, rate limits, retries and budgets. It knows nothing of arms or verdicts."""
