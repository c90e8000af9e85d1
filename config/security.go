package config

func (r *resolver) checkSecurity() {}
