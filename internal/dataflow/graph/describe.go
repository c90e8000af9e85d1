package graph

import (
	"fmt"
	"strings"
	"time"

	"github.com/freshet-go/freshet/internal/storage/layout"
)

// Topics describes what a source reads or a sink writes, or gives "" for other nodes.
func (n *Node) Topics() string {
	switch {
	case n.Source != nil && n.Source.Internal != nil:
		return "<app>-" + n.Source.Internal.Suffix
	case n.Source != nil && n.Source.Pattern != nil:
		return "/" + n.Source.Pattern.String() + "/"
	case n.Source != nil:
		return strings.Join(n.Source.Topics, ", ")
	case n.Sink != nil && n.Sink.Internal != nil:
		return "<app>-" + n.Sink.Internal.Suffix
	case n.Sink != nil && n.Sink.Topic == "":
		return "(chosen per record)"
	case n.Sink != nil:
		return n.Sink.Topic
	}
	return ""
}

// Title is the node's kind and name. Unlike Label, it does not change when code moves.
func (n *Node) Title() string { return strings.TrimSpace(n.Kind + " " + n.Name) }

// Text describes the graph, one line for each node, store and internal topic. Those of the last two
// are followed by their schemas.
func (g *Graph) Text() string {
	var b strings.Builder
	for _, sub := range g.Subs {
		fmt.Fprintf(&b, "sub-topology %d\n", sub.ID)
		for _, n := range sub.Nodes {
			fmt.Fprintf(&b, "  %d %s", n.ID, n.Title())
			if n.Source != nil {
				b.WriteString(" reads " + n.Topics())
			} else if n.Sink != nil {
				b.WriteString(" writes " + n.Topics())
			}
			if names := n.StoreNames(); len(names) > 0 {
				b.WriteString(" [" + strings.Join(names, ", ") + "]")
			}
			for i, e := range n.Children {
				fmt.Fprintf(&b, "%s %d", map[bool]string{true: " ->", false: ","}[i == 0], e.To.ID)
			}
			b.WriteString("\n")
		}
		for _, spec := range sub.Stores {
			b.WriteString("  " + describeStore(spec) + describeContents(spec) + "\n")
		}
		for _, n := range sub.Nodes {
			if n.Source != nil && n.Source.Internal != nil {
				b.WriteString("  topic " + n.Topics() + describeSchemas(n.Source.Internal.Schemas) + "\n")
			}
		}
	}
	for _, global := range g.Globals {
		b.WriteString(global.describe() + "\n")
	}
	return b.String()
}

func (g *Global) describe() string { return "global " + describeStore(g.Spec) + ", reads " + g.Topic }

// StoreLines returns the part of Text that describes each store.
func (g *Graph) StoreLines() (lines []string) {
	for _, sub := range g.Subs {
		for _, spec := range sub.Stores {
			lines = append(lines, describeStore(spec)+describeContents(spec))
		}
	}
	for _, global := range g.Globals {
		lines = append(lines, global.describe())
	}
	return lines
}

// StoreNames lists the stores that the node uses, global ones last.
func (n *Node) StoreNames() []string {
	var names []string
	for _, spec := range n.Stores {
		names = append(names, spec.Name)
	}
	return append(names, n.Globals...)
}

func describeStore(spec *layout.Spec) string {
	text := fmt.Sprintf("store %s: %s, key %s, value %s", spec.Name, spec.Kind, spec.KeyType, spec.ValueType)
	if spec.NoChangelog {
		text += ", no changelog"
	} else if spec.SourceTopic != "" {
		text += ", changelog " + spec.SourceTopic
	}
	if spec.TTL > 0 {
		text += fmt.Sprint(", time to live ", time.Duration(spec.TTL)*time.Millisecond)
	}
	return text
}

func describeContents(spec *layout.Spec) string {
	text := describeSchemas(spec.Schemas)
	if m := spec.Migration; m != nil {
		text += strings.TrimSuffix("\n    migration "+m.Name+" from "+m.From, " from ")
	}
	return text
}

func describeSchemas(s layout.Schemas) (text string) {
	for _, part := range [][2]string{{"key", s.Key}, {"id", s.ID}, {"value", s.Value}} {
		if part[1] != "" {
			text += "\n    " + part[0] + " " + part[1]
		}
	}
	return text
}

// Mermaid describes the graph as a flowchart.
func (g *Graph) Mermaid() string {
	var b strings.Builder
	b.WriteString("flowchart TD\n")
	ids := map[string]string{}
	// shape declares a topic or store on first use, and returns its id.
	shape := func(prefix, text, form string) string {
		if ids[prefix+text] == "" {
			ids[prefix+text] = fmt.Sprint(prefix, len(ids))
			fmt.Fprintf(&b, "  %s"+form+"\n", ids[prefix+text], mermaidText(text))
		}
		return ids[prefix+text]
	}
	topic := func(name string) string { return shape("t", name, `[/"%s"/]`) }
	stored := func(name string) string { return shape("s", name, `[("%s")]`) }
	link := func(from, arrow, to string) { fmt.Fprintf(&b, "  %s %s %s\n", from, arrow, to) }
	for _, sub := range g.Subs {
		fmt.Fprintf(&b, "  subgraph sub%d [\"sub-topology %d\"]\n", sub.ID, sub.ID)
		for _, n := range sub.Nodes {
			fmt.Fprintf(&b, "    n%d(\"%s\")\n", n.ID, mermaidText(n.Title()))
		}
		b.WriteString("  end\n")
	}
	for _, n := range g.Nodes {
		id := fmt.Sprint("n", n.ID)
		if n.Source != nil {
			link(topic(n.Topics()), "-->", id)
		} else if n.Sink != nil {
			link(id, "-->", topic(n.Topics()))
		}
		for _, e := range n.Children {
			link(id, "-->", fmt.Sprint("n", e.To.ID))
		}
		for _, name := range n.StoreNames() {
			link(id, "-.-", stored(name))
		}
	}
	for _, global := range g.Globals {
		link(topic(global.Topic), "-->", stored(global.Spec.Name))
	}
	return b.String()
}

// mermaidText writes as entities whatever could be read as markup.
func mermaidText(s string) string {
	var b strings.Builder
	for _, r := range s {
		if r < ' ' || strings.ContainsRune("\"#&<>`\\", r) {
			fmt.Fprintf(&b, "#%d;", r)
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

// Shape lists what all of an app's instances must agree on: each sub-topology's sources, stores
// and internal topics. Stateless steps are left out, so that they can change in a rolling deploy.
func (g *Graph) Shape() []string {
	var lines []string
	for _, sub := range g.Subs {
		for _, n := range sub.Nodes {
			if n.Source != nil {
				lines = append(lines, fmt.Sprintf("sub-topology %d reads %s", sub.ID, n.Topics()))
			} else if n.Sink != nil && n.Sink.Internal != nil {
				lines = append(lines, fmt.Sprintf("sub-topology %d writes %s", sub.ID, n.Topics()))
			}
		}
		for _, spec := range sub.Stores {
			lines = append(lines, fmt.Sprintf("sub-topology %d has store %s: %s", sub.ID, spec.Name, spec.Kind))
		}
	}
	return lines
}
