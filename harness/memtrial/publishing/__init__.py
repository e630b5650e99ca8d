"""Publishing a stored trial to Phoenix or an OTLP collector. The store is the record, and no verdict waits on this."""
