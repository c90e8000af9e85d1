package config

const readCommitted = "read_committed"

// deriveGuarantee leaves the default of exactly-once, unless one of the user's own settings rules
// transactions out. A guarantee that the user set stays, and is checked against the rest later.
func (r *resolver) deriveGuarantee(s View) {
	cause := r.rulesOutTransactions()
	if cause == "" || s.IsSet(ProcessingGuarantee) {
		return
	}
	s.put(ProcessingGuarantee, AtLeastOnce, derivedFrom+cause)
	if r.mode == app {
		r.warnf("%s rules out transactions, so the app runs %s, and a failure can make it count a record twice; "+
			"remove that setting for %s, or set %s=%[2]s", cause, AtLeastOnce, ExactlyOnceV2, ProcessingGuarantee)
	}
}

// rulesOutTransactions cites the first setting that does so, if there is one.
func (r *resolver) rulesOutTransactions() string {
	p := r.views[producer]
	if key := rulesOutIdempotence(p); key != "" {
		return p.cite(key)
	}
	if p.IsSet(EnableIdempotence) && !p.Bool(EnableIdempotence) {
		return p.cite(EnableIdempotence)
	}
	for _, c := range []scope{mainConsumer, restoreConsumer, globalConsumer} {
		if v := r.views[c]; v.String(IsolationLevel) != readCommitted {
			return v.cite(IsolationLevel)
		}
	}
	return ""
}

func rulesOutIdempotence(p View) (key string) {
	switch {
	case p.Int(Acks) != -1:
		return Acks
	case p.Int(Retries) == 0:
		return Retries
	}
	return ""
}

func exactlyOnce(s View) bool { return s.String(ProcessingGuarantee) == ExactlyOnceV2 }
