package monitor

// MetricNames lists the app's own metrics, without their prefix.
func MetricNames() (names []string) {
	for _, f := range families {
		names = append(names, f.name)
	}
	return names
}
