// Package litert predicts LiteRT's interpreter, which runs TFLite files on phones and PCs.
//
// Its builtin kernels keep their tensors in two arenas for each subgraph, which follow fixed rules. By default
// the XNNPACK delegate takes over most operators, in partitions that have a workspace and packed weights of their own.
package litert

import (
	"context"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/stats"
)

// Runtime is the litert target.
var Runtime = &target.Runtime{
	Name:  "litert",
	Title: "LiteRT 2.4",
	Reads: []graph.Format{graph.TFLite},
	Settings: []target.Setting{
		{
			Name:    "delegate",
			Summary: "what runs the operators that it can, in place of the builtin kernels",
			Choices: []target.Choice{
				{Value: "xnnpack"},
				{
					Value: "none",
					How: []string{
						"resolver = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES",
						"interpreter = Interpreter(path, experimental_op_resolver_type=resolver)",
					},
					Cost: "the builtin kernels are slower",
				},
			},
		},
		{Name: "threads", Summary: "the interpreter's num_threads", Most: 1024},
	},
	DryOnly: true,
	Infer:   infer,
	Lower:   lower,
}

func lower(ctx context.Context, p *target.Program) (target.Lowered, error) {
	l := newLowering(p)
	p.Arrange()
	p.CountWeights()
	if l.native {
		p.Cached = nil // nothing is folded but what a kernel keeps
		p.Rejected = l.rejection()
	} else {
		l.doubt("the graph is planned as written, and converting it to TFLite will fuse some nodes away")
	}
	l.lowerGraph(p.Graph, nil)
	if err := l.lowerUncalled(ctx); err != nil {
		return nil, err
	}
	l.finish()
	l.checkTies()

	p.Accuracy.Cache = stats.Estimate
	if l.delegate || l.doubts != nil {
		p.Accuracy.Activations = stats.Estimate
		p.Accuracy.State = stats.Estimate
	}
	if len(p.Cached) == 0 && !l.delegate {
		p.Accuracy.Cache = stats.Exact
	}
	p.Notes = append(p.Notes, l.notes()...)
	return l.held, nil
}
