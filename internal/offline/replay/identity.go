package replay

import (
	"net/http"
	"strings"

	"github.com/caddysluice/caddy-sluice/internal/key"
	"github.com/caddysluice/caddy-sluice/internal/offline/sandbox"
)

// Value implements sandbox.Trial. A field that has a header's name stands for that header, also
// if this config does not write it.
func (l *logged) Value(placeholder string) (value string, known bool) {
	if placeholder == sandbox.UserID && l.User != "" {
		return l.User, true
	}
	value, known = valueIn(l.Fields, l.box.LogFields[placeholder]...)
	header, isHeader := strings.CutPrefix(placeholder, key.HeaderPrefix)
	if !isHeader {
		return value, known && (value != "" || l.line.Status != http.StatusTooManyRequests)
	}
	if !known {
		value, known = valueIn(l.Fields, header)
	}
	// If a zone had refused the request before forward_auth, the field has nothing, or the client's own text.
	return value, known && (l.refusedBy == nil || l.refusedBy.isAfterForwardAuth())
}

// identityFrom reports whether the line has a place for what a gate sets, and whether anything is in it. A
// header that is just as the client sent it shows nothing: a gate that turns a request away leaves it so.
func (l *logged) identityFrom(gate *sandbox.Gate) (isLogged, isSet bool) {
	for _, placeholder := range gate.Placeholders {
		value, known := l.Value(placeholder)
		sent, _ := valueIn(l.Headers, strings.TrimPrefix(placeholder, key.HeaderPrefix))
		if known || !gate.IsForwardAuth {
			isLogged = true
		}
		if value != "" && value != sent {
			isSet = true
		}
	}
	return isLogged, isSet
}

// TurnedAway implements sandbox.Trial. A log does not say who has answered, but a denial without an identity
// is most likely the gate's. So is a redirect, unless the gate has been seen to let such a request through.
func (t *trial) TurnedAway(gate *sandbox.Gate) (status int) {
	isLogged, isSet := t.identityFrom(gate)
	isRedirect := t.status == http.StatusFound || t.status == http.StatusSeeOther || t.status == http.StatusTemporaryRedirect
	isDenial := t.status == http.StatusUnauthorized || t.status == http.StatusForbidden
	isSentToLogIn := isRedirect && isLogged && !t.passesAnyone[gate]
	switch {
	case isSet:
	case isDenial || isSentToLogIn:
		t.wasTurnedAway = true
		return t.status
	case isRedirect:
		t.wasRedirectedPast = true
	case t.line.Status/100 == 2:
		t.passesAnyone[gate] = true
	}
	return 0
}
