package ops

// The operators here are what runtimes add to a model: state, layout changes, fused chains and simulated precision.
func init() {
	define(Rule{Infer: func(*Context) {}, Varies: true}, "ReadValue") // state is sized like an input
	define(Rule{Infer: sameAsInput, Varies: true}, "Assign")
	define(Rule{Infer: sameAsInput}, "Reorder")
	define(Rule{Infer: broadcast, Storage: MayOverwrite}, "Elementwise", "FakeQuantize")
	define(Rule{Infer: sameAsInput, Storage: MayOverwrite}, "FakeConvert")
	define(Rule{Infer: promoteTypes}, "PromoteTypes")
}

// promoteTypes casts each input to the type that the file gives its output.
func promoteTypes(c *Context) {
	for i, v := range c.Node.Outputs {
		if v != nil {
			c.Set(i, v.Type, c.Shape(i)...)
		}
	}
}
