package stats

import (
	"fmt"
	"strings"

	"github.com/memstat/memstat/internal/bytesize"
)

// Advice is a saving, or the reason why there is none. In JSON it is a sentence, which ends in the command.
type Advice struct {
	Text       string
	SavedBytes int64  // of the limit; 0 if that is not known
	Command    string // that takes the advice, ready for a shell; empty if there is none
}

func (a Advice) String() string {
	if a.Command == "" {
		return a.Text
	}
	return a.Text + ": " + a.Command
}

// MarshalText implements [encoding.TextMarshaler].
func (a Advice) MarshalText() ([]byte, error) { return []byte(a.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (a *Advice) UnmarshalText(sentence []byte) error {
	text, arguments, hasCommand := strings.Cut(string(sentence), ": memstat ")
	*a = Advice{Text: text}
	if hasCommand {
		a.Command = "memstat " + arguments
	}
	return nil
}

// advisers each give a sentence about a report that has a peak, or nothing.
var advisers = []func(*Report) string{adviseKVCache, advisePlanner, advisePeak, adviseWeights}

func (r *Report) advise() (advice []Advice) {
	for _, adviser := range advisers {
		if sentence := adviser(r); sentence != "" {
			advice = append(advice, Advice{Text: sentence})
		}
	}
	return advice
}

func advisePlanner(r *Report) string {
	a := r.Activations
	saved := a.RuntimeBytes - a.BestBytes
	if saved == 0 || r.OwnPlanOnly {
		return ""
	}
	return fmt.Sprintf("The best plan would save %s, %s of the activations.", bytesize.Format(saved), bytesize.Percent(saved, a.RuntimeBytes))
}

func advisePeak(r *Report) string {
	p := r.Peak
	switch {
	case p.Node == "":
		return ""
	case p.NodeBytes == p.Bytes:
		return "One node needs the whole peak, so no other order of the nodes can lower it."
	case p.NodeBytes < p.Bytes/2:
		waiting := p.Bytes - p.NodeBytes
		const sentence = "%s of the peak (%s) is tensors that the node there does not use, kept for later."
		return fmt.Sprintf(sentence, bytesize.Percent(waiting, p.Bytes), bytesize.Format(waiting))
	}
	return ""
}

func adviseKVCache(r *Report) string {
	if kv := r.KVCache; kv == nil || kv.Shared || kv.Bytes < r.Activations.RuntimeBytes/10 {
		return ""
	}
	return "One buffer for past and present (--kv shared) would save up to half of the KV cache."
}

func adviseWeights(r *Report) string {
	weights := r.Part(PartWeights).Bytes + r.Part(PartCache).Bytes
	// A microcontroller keeps its weights in flash, where they do not compete with the arena.
	if r.InFlash || weights <= r.TotalBytes-r.TotalBytes/10 {
		return ""
	}
	share := bytesize.Percent(weights, r.TotalBytes)
	return fmt.Sprintf("Weights are %s of the total, so narrower weights would save more than any plan.", share)
}
