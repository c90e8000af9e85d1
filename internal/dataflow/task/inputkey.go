package task

// InputKey returns the key of the input record in hand as its topic has it, or nil if it has none or
// its bytes are gone.
func (t *Task) InputKey() []byte {
	if t.origin.raw == nil {
		return nil
	}
	return t.origin.raw.Key
}
