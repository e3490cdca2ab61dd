package respond

import (
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddysluice/caddy-sluice/internal/config"
	"github.com/caddysluice/caddy-sluice/internal/rejection"
	"github.com/caddysluice/caddy-sluice/internal/request"
	"github.com/caddysluice/caddy-sluice/internal/request/buffer"
)

const retryHeader, retryMillisHeader, shouldRetryHeader = "Retry-After", "Retry-After-Ms", "X-Should-Retry"

// reject sends a rejection, and leaves any other error to Caddy.
func (rs *Responder) reject(w *writer, err error) error {
	answer, ours := errors.AsType[*rejection.Error](err)
	if !ours {
		return err
	}
	w.rejects = true
	demand, header := w.outcome.Demand, w.Header()
	rs.forbidCaching(header)
	if answer.RetryAfter > 0 {
		header[retryHeader] = []string{strconv.FormatInt(answer.RetryAfter, 10)}
	}
	if answer.ForbidsRetry() {
		header[shouldRetryHeader] = []string{"false"}
	}
	if wouldWaitForBody(demand.Request, answer) {
		buffer.LeaveUnread(w.ResponseWriter)
	}

	var body string
	switch style, grpcType := demand.Policy.Options.JSONBody, grpcTypeOf(demand.Request.Request); {
	case grpcType != "":
		rejectCall(w, answer, grpcType)
		return nil
	case style == config.PlainJSON:
		body = asJSON(answer, header)
	case style == config.LLMJSON:
		body = asJSON(llmBodyOf(answer, header), header)
	case rs.goesToErrorRoutes(demand.Request.Request, answer):
		return caddyhttp.Error(answer.Status, answer)
	case answer.Message != "":
		body, header["Content-Type"] = answer.Message+"\n", []string{"text/plain; charset=utf-8"}
	}
	w.WriteHeader(answer.Status)
	if body != "" {
		_, _ = io.WriteString(w, body) // a client that has left needs no answer
	}
	return nil
}

func asJSON[T *rejection.Error | llmBody](body T, header http.Header) string {
	text, _ := json.Marshal(body) // strings and a number cannot fail
	header["Content-Type"] = []string{"application/json"}
	return string(text)
}

// goesToErrorRoutes is false where Caddy would lose something: the status, if an error
// route is what fails, or, if no error route answers, the message or a deferred CORS header.
func (rs *Responder) goesToErrorRoutes(r *http.Request, answer *rejection.Error) bool {
	inErrorRoute := r.Context().Value(caddyhttp.ErrorCtxKey) != nil
	switch routes := rs.Server.Errors; {
	case !rs.HasErrorRoutes || inErrorRoute:
		return false
	case answer.Message == "" && !slices.Contains(rs.DeferredHeaders, allowOriginHeader):
		return true
	case routes == nil:
		return true // the error routes are a subroute's, which only JSON can have
	default:
		return reachesHandler(routes.Routes, routes.WithError(r, caddyhttp.Error(answer.Status, answer)))
	}
}

func reachesHandler(routes caddyhttp.RouteList, r *http.Request) bool {
	return slices.ContainsFunc(routes, func(route caddyhttp.Route) bool {
		matches, _ := route.MatcherSets.AnyMatchWithError(r)
		return matches && slices.ContainsFunc(route.Handlers, func(handler caddyhttp.MiddlewareHandler) bool {
			inner, nested := handler.(*caddyhttp.Subroute)
			return !nested || reachesHandler(inner.Routes, r)
		})
	})
}

// lasting is a spelling that a later header directive leaves alone, since it replaces only the usual one.
func lasting(name string) string { return strings.ToUpper(name) }

func controlsCaching(name string) bool {
	return strings.HasSuffix(name, "Cache-Control") || name == "Surrogate-Control"
}

// forbidCaching undoes what a header directive meant for the real response.
func (rs *Responder) forbidCaching(header http.Header) {
	maps.DeleteFunc(header, func(name string, _ []string) bool { return controlsCaching(name) || name == "Expires" })
	header["Cache-Control"] = []string{"no-store"}
	// Beside any other line, no-store still wins.
	for _, name := range rs.DeferredHeaders {
		if controlsCaching(name) {
			delete(header, name)
			header[lasting(name)] = []string{"no-store"}
		}
	}
}

// wouldWaitForBody is true where an HTTP/1 server that kept the connection would wait
// for a large or stalled body before it sent the answer.
func wouldWaitForBody(r *request.Request, answer *rejection.Error) bool {
	if r.ProtoMajor != 1 || r.BodyHasArrived() {
		return false
	}
	return r.ContentLength < 0 || r.ContentLength > buffer.FreeSize || answer.Status == http.StatusRequestTimeout
}
