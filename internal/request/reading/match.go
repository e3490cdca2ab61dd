package reading

import (
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2/caddyconfig"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
)

// Any reports whether some reading matches. It tries all, so that each has its captures.
func (rs *Readings) Any(sets caddyhttp.MatcherSets) (bool, error) {
	if len(sets) == 0 {
		return true, nil
	}
	found, err := sets.AnyMatchWithError(rs.plain)
	for i := 0; i < len(rs.others) && err == nil; i++ {
		var matches bool
		matches, err = sets.AnyMatchWithError(rs.others[i])
		found = found || matches
	}
	for i := 0; i < len(rs.unstripped) && err == nil; i++ {
		var matches bool
		matches, err = rs.matchesUnstripped(sets, rs.unstripped[i])
		found = found || matches
	}
	return found && err == nil, err
}

// Every reports whether all readings match.
func (rs *Readings) Every(sets caddyhttp.MatcherSets) (bool, error) {
	matches, err := sets.AnyMatchWithError(rs.plain)
	for i := 0; i < len(rs.others) && matches && err == nil; i++ {
		matches, err = sets.AnyMatchWithError(rs.others[i])
	}
	return matches && err == nil, err
}

// A Price is the cost of the requests that match.
type Price struct {
	Match caddyhttp.MatcherSets
	Cost  int64
}

// Highest returns the most that any reading costs: by the first price that it
// matches, or else the fallback.
func (rs *Readings) Highest(prices []Price, fallback int64) (int64, error) {
	highest, err := firstPrice(prices, fallback, rs.plain, caddyhttp.MatcherSets.AnyMatchWithError)
	for i := 0; i < len(rs.others) && err == nil; i++ {
		var cost int64
		cost, err = firstPrice(prices, fallback, rs.others[i], caddyhttp.MatcherSets.AnyMatchWithError)
		highest = max(highest, cost)
	}
	for i := 0; i < len(rs.unstripped) && err == nil; i++ {
		var cost int64
		cost, err = firstPrice(prices, 0, rs.unstripped[i], rs.matchesUnstripped)
		highest = max(highest, cost)
	}
	return highest, err
}

func firstPrice(prices []Price, fallback int64, r *http.Request, match func(caddyhttp.MatcherSets, *http.Request) (bool, error)) (int64, error) {
	for _, price := range prices {
		if matches, err := match(price.Match, r); matches || err != nil {
			return price.Cost, err
		}
	}
	return fallback, nil
}

// matchesUnstripped heeds only the sets that ask for a path which the stripped one
// is not. To "not path /public/*", the whole path would be just another path.
func (rs *Readings) matchesUnstripped(sets caddyhttp.MatcherSets, r *http.Request) (bool, error) {
	for _, set := range sets {
		paths := slices.DeleteFunc(slices.Clone(set), func(matcher any) bool {
			switch matcher.(type) {
			case *caddyhttp.MatchPath, *caddyhttp.MatchPathRE:
				return false
			}
			return true
		})
		if fitsStripped, _ := paths.MatchWithError(rs.plain); fitsStripped {
			continue
		}
		if matches, err := set.MatchWithError(r); matches || err != nil {
			return matches, err
		}
	}
	return false, nil
}

// Widen adds what backends route alike: a path with and without its final slash,
// a PHP script with any path after it, and HEAD beside GET. It leaves alone what stands under "not", and a broken
// matcher, which Caddy will report.
func Widen(sets caddyhttp.RawMatcherSets) caddyhttp.RawMatcherSets {
	sets = slices.Clone(sets)
	for i := range sets {
		sets[i] = maps.Clone(sets[i])
		widenList(sets[i], "path", func(path string) []string {
			switch bare := strings.TrimSuffix(path, "/"); {
			case strings.HasSuffix(strings.ToLower(path), ".php"):
				return []string{path, path + "/*"}
			case bare != "" && !strings.HasSuffix(path, "*"):
				return []string{bare, bare + "/"}
			}
			return []string{path}
		})
		widenList(sets[i], "method", func(method string) []string {
			if method = strings.ToUpper(method); method == http.MethodGet {
				return []string{method, http.MethodHead}
			}
			return []string{method}
		})
	}
	return sets
}

func widenList(set map[string]json.RawMessage, matcher string, alike func(string) []string) {
	var written, wide []string
	if json.Unmarshal(set[matcher], &written) != nil {
		return
	}
	for _, item := range written {
		wide = append(wide, alike(item)...)
	}
	set[matcher] = caddyconfig.JSON(wide, nil)
}
