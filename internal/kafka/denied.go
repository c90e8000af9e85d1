package kafka

// Denied reports whether err is a failure of authentication, authorization or a certificate,
// which no retry will mend.
func Denied(err error) bool { return !Retriable(err) && is[*securityError](Explain(err)) }
