package memstat

import (
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/target/all"
	"github.com/memstat/memstat/stats"
)

// Targets lists the runtimes that [Options.Target] can name, with the files that they read and their settings.
func Targets() []stats.Target {
	var targets []stats.Target
	for _, r := range all.Runtimes {
		t := stats.Target{Name: r.Name, Title: r.Title, Settings: []stats.Setting{}}
		t.Reads = formatNames(r.Reads)
		t.Default = formatNames(r.Default)
		for _, s := range r.Settings {
			t.Settings = append(t.Settings, stats.Setting{
				Name: s.Name, Summary: s.Summary, Default: s.Default(nil), Values: s.Values(), Most: s.Most,
				FromFile: s.FromFile != nil, Machine: s.Machine,
			})
		}
		targets = append(targets, t)
	}
	return targets
}

func formatNames(formats []graph.Format) []string {
	names := []string{}
	for _, f := range formats {
		names = append(names, string(f))
	}
	return names
}
