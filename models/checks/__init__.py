"""One checker per anomaly. Each yields nothing, findings, or why it could not judge."""
