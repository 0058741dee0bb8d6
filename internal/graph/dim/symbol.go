package dim

// Symbol returns the name of the dimension that e is, if it is one by itself.
func (e Expr) Symbol() (string, bool) {
	if e.n != 1 || e.t == nil || e.t.kind != symbol {
		return "", false
	}
	return e.t.name, true
}
