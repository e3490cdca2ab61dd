package sandbox

import (
	"bytes"
	"encoding/json"
	"maps"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddysluice/caddy-sluice/internal/key"
)

// reads are inputs. Until they are resolved, each placeholder is one of the kind Placeholder.
type reads []Input

// sources has what the placeholders that the config itself defines are made from.
type sources map[string]reads

var (
	anyPlaceholder   = regexp.MustCompile(`\{([a-zA-Z_][\w.-]*)\}`)
	wholePlaceholder = regexp.MustCompile(`^` + anyPlaceholder.String() + `$`)
	headerFunction   = regexp.MustCompile(`\bheader(_regexp)?\(`)

	noRequest = caddy.ModuleMap{"not": json.RawMessage(`[{}]`)}
)

// canonical gives the placeholder of a header one spelling.
func canonical(placeholder string) string {
	if header, ok := strings.CutPrefix(placeholder, key.HeaderPrefix); ok {
		return key.HeaderPrefix + http.CanonicalHeaderKey(header)
	}
	return placeholder
}

func (b *builder) read(in Input) Input {
	if !b.place.InResponseRoute {
		b.Reads = append(b.Reads, in)
	}
	return in
}

func (b *builder) readPlaceholder(name string) Input {
	if variable, ok := strings.CutPrefix(name, "env."); ok && os.Getenv(variable) == "" {
		b.note("{%s} is not set here, and counts as empty.", name)
	} else if strings.HasPrefix(name, "time.now") {
		b.note("{%s} is this machine's time, and not the request's.", name)
	}
	return b.read(Input{Kind: Placeholder, Name: canonical(name)})
}

func (b *builder) readText(text string) (found reads) {
	for _, match := range anyPlaceholder.FindAllStringSubmatch(text, -1) {
		found = append(found, b.readPlaceholder(match[1]))
	}
	return found
}

// define notes that a placeholder is made from a text, on the routes that the building is in.
func (b *builder) define(placeholder, text string) {
	if b.place.InResponseRoute {
		return
	}
	from := b.readText(text)
	for _, route := range b.place.Routes {
		from = append(from, route.reads...)
	}
	b.sources[canonical(placeholder)] = append(b.sources[canonical(placeholder)], from...)
}

// readMatchers also takes out the matchers of plugins: a set that has one then matches nothing.
func (b *builder) readMatchers(sets caddyhttp.RawMatcherSets) (found reads) {
	for i, set := range sets {
		sets[i] = maps.Clone(set)
		for _, name := range slices.Sorted(maps.Keys(set)) {
			var negated caddyhttp.RawMatcherSets
			switch {
			case !isCaddys("http.matchers." + name):
				b.note("The matcher %s is a plugin's, and is not run.", name)
				sets[i] = maps.Clone(noRequest)
				found = append(found, Input{Kind: Matcher, Name: name})
			case name == "not" && json.Unmarshal(set[name], &negated) == nil:
				found = append(found, b.readMatchers(negated)...)
				if bytes.Equal(sets[i][name], set[name]) { // or else the whole set has been replaced
					sets[i][name] = caddyconfig.JSON(negated, nil)
				}
			default:
				found = append(found, b.readMatcher(name, set[name])...)
			}
		}
	}
	return found
}

func (b *builder) readMatcher(name string, settings json.RawMessage) reads {
	found := b.readText(string(settings))
	var byName map[string]json.RawMessage
	_ = json.Unmarshal(settings, &byName) // other matchers are lists
	for _, item := range slices.Sorted(maps.Keys(byName)) {
		var values []string
		onlyPresence := json.Unmarshal(byName[item], &values) == nil && (len(values) == 0 || slices.Contains(values, "*"))
		switch {
		case name == "query":
			found = append(found, b.read(Input{Query, item, onlyPresence}))
		case name == "header" || name == "header_regexp":
			found = append(found, b.read(Input{Placeholder, canonical(key.HeaderPrefix + item), onlyPresence}))
		case strings.HasPrefix(name, "vars") && !strings.HasPrefix(item, "{"):
			found = append(found, b.readPlaceholder(key.VarsPrefix+item))
		}
	}
	if name == "expression" && headerFunction.Match(settings) {
		found = append(found, b.read(Input{Kind: Header, Name: AnyHeader}))
	}
	return found
}

// resolveInputs waits until all routes are built, since a placeholder may be defined anywhere.
func (b *builder) resolveInputs() {
	for _, route := range b.routes {
		route.reads = b.resolve(route.reads)
	}
	for _, zone := range b.Zones {
		zone.resolve(b.resolve)
	}
	var all reads
	for _, in := range b.Reads {
		// A header that the config sets on some requests is the client's own on the others.
		own, isInput := b.inputOf(in)
		if _, isDefined := b.sources[own.Name]; isInput && !isDefined && !slices.Contains(all, own) {
			all = append(all, own)
		}
	}
	b.Reads = all
}

// resolve replaces each placeholder that the config defines with the inputs that it is made from.
func (b *builder) resolve(open reads) (resolved reads) {
	open = slices.Clone(open)
	for i := 0; i < len(open); i++ {
		if slices.Contains(open[:i], open[i]) {
			continue
		}
		if from, isDefined := b.sources[open[i].Name]; isDefined && open[i].Kind == Placeholder {
			open = append(open, from...)
		} else if in, isInput := b.inputOf(open[i]); isInput {
			resolved = append(resolved, in)
		}
	}
	return resolved
}

// inputOf reports false for a placeholder that every request has, or that nothing sets.
func (b *builder) inputOf(in Input) (_ Input, isInput bool) {
	header, isHeader := strings.CutPrefix(in.Name, key.HeaderPrefix)
	switch name := in.Name; {
	case in.Kind != Placeholder || strings.HasPrefix(name, userPrefix):
		return in, true
	case isHeader:
		return Input{Header, header, in.OnlyPresence}, header != "Host"
	case strings.HasPrefix(name, key.QueryPrefix):
		return Input{Query, strings.TrimPrefix(name, key.QueryPrefix), in.OnlyPresence}, true
	case strings.HasPrefix(name, key.CookiePrefix):
		return Input{Kind: Header, Name: "Cookie"}, true
	case strings.HasPrefix(name, key.BodyFieldPrefix) || strings.HasPrefix(name, "http.request.body"):
		return Input{Kind: Body}, true
	case strings.HasPrefix(name, "http.request.tls."):
		return Input{Kind: TLS, Name: name}, true
	case strings.HasPrefix(name, key.VarsPrefix):
		isSetByCaddy := name == key.VarsPrefix+caddyhttp.ClientIPVarKey || name == key.VarsPrefix+caddyhttp.TrustedProxyVarKey
		return in, b.hasPlugins && !isSetByCaddy
	}
	return in, b.hasPlugins && !key.CaddyKnows(in.Name)
}
