package plan

import (
	_ "embed"
	"fmt"
	"html/template"
	"io"
)

//go:embed page.html
var pageText string

var pageTemplate = template.Must(template.New("plan").Parse(pageText))

// A page is a plan, arranged for the template.
type page struct {
	Advice                []string
	Flags, Crowd          string
	Strategies, Workloads []chart
	Lanes                 []lane
	Compared, Curves      [][]string
	Scenario              [][]string
}

// A lane shows one strategy's run. Each bar is a step, as wide as it lasts and
// as tall as its members, so a drop is a release. Sizes are percentages.
type lane struct {
	Name, Summary string
	Bars          []bar
}

type bar struct {
	Kind, Label   string
	Width, Height float64
}

// WriteHTML writes the plan as one page that loads nothing and runs no script.
func (p *Plan) WriteHTML(w io.Writer) error {
	view := page{
		Advice: p.advice(), Flags: p.Flags, Crowd: comma(p.Best.Volunteers),
		Strategies: curveCharts(p.Strategies, p.Goal, func(c Curve) string { return string(c.Strategy) }),
		Workloads:  curveCharts(p.Workloads, p.Goal, func(c Curve) string { return count(c.Tasks) + " tasks" }),
		Lanes:      lanes(p.Compared),
		Compared:   p.comparedRows(), Curves: curveRows(p.Strategies),
		Scenario: [][]string{{"factor", "value", "meaning"}},
	}
	for _, f := range Factors {
		view.Scenario = append(view.Scenario, []string{f.Name, p.Best.Scenario[f.Name], f.Help})
	}
	return pageTemplate.Execute(w, view)
}

func lanes(results []Result) []lane {
	longest, most := 0.0, 1
	for _, r := range results {
		longest = max(longest, r.TotalTime)
		for _, s := range r.Steps {
			most = max(most, s.Volunteers)
		}
	}
	var all []lane
	for _, r := range results {
		l := lane{Name: r.name(), Summary: fmt.Sprintf("ends at %s; released: %s", figure(r.TotalTime), r.releases())}
		for _, s := range r.Steps {
			l.Bars = append(l.Bars, bar{
				Kind:  string(s.Kind),
				Label: fmt.Sprintf("%s %d: %s volunteers until %s", s.Kind, s.Round, comma(s.Volunteers), figure(s.End)),
				Width: 100 * (s.End - s.Start) / longest, Height: 100 * float64(s.Volunteers) / float64(most),
			})
		}
		all = append(all, l)
	}
	return all
}
