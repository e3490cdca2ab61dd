package e2e_test

import (
	"context"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/caddysluice/caddy-sluice/internal/testkit/await"
)

// retrying is the service config of a client that retries refusals, and leaves the wait to the server.
const retrying = `{"methodConfig": [{"name": [{}], "retryPolicy": {"maxAttempts": 5, "retryableStatusCodes": ["RESOURCE_EXHAUSTED"],
	"initialBackoff": "3600s", "maxBackoff": "3600s", "backoffMultiplier": 1}}]}`

// startGRPCBackend returns the variable that makes a real gRPC server {$APP}.
func startGRPCBackend(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := grpc.NewServer()
	grpc_health_v1.RegisterHealthServer(server, health.NewServer())
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return "APP=" + listener.Addr().String()
}

func startGRPC(t *testing.T, global, directives string, env ...string) *site {
	return start(t, "{\n"+global+"\nservers {\nprotocols h1 h2c\n}\n}\n{$SITE} {\n"+directives+"\nreverse_proxy h2c://{$APP}\n}\n", append(env, startGRPCBackend(t))...)
}

func (s *site) grpcClient(options ...grpc.DialOption) grpc_health_v1.HealthClient {
	conn, err := grpc.NewClient(strings.TrimPrefix(s.URL, "http://"), append(options, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())...)
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() { _ = conn.Close() })
	return grpc_health_v1.NewHealthClient(conn)
}

// callEnds makes one call, and wants that code, message and pushback.
func callEnds(t *testing.T, client grpc_health_v1.HealthClient, code codes.Code, message, pushback string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	var trailer metadata.MD
	_, err := client.Check(ctx, &grpc_health_v1.HealthCheckRequest{}, grpc.Trailer(&trailer))
	if got := status.Convert(err); got.Code() != code || got.Message() != message || strings.Join(trailer["grpc-retry-pushback-ms"], ",") != pushback {
		t.Errorf("%v with %v, want %v, %q and a pushback of %q", err, trailer, code, message, pushback)
	}
}

func TestGRPCIsRefusedInItsOwnTerms(t *testing.T) {
	t.Parallel()
	s := startGRPC(t, "", "encode gzip\nrate_limit \"é 100%\" 1 1500ms\nhandle_errors {\nrespond <html> 429\n}", stillClock)
	client := s.grpcClient()
	const message = "rate limit exceeded (zone é 100%); try again in 2s"
	callEnds(t, client, codes.OK, "", "")
	callEnds(t, client, codes.ResourceExhausted, message, "1500")

	stream, err := client.Watch(t.Context(), &grpc_health_v1.HealthCheckRequest{})
	if err == nil {
		_, err = stream.Recv()
	}
	if status.Code(err) != codes.ResourceExhausted {
		t.Errorf("a stream ended with %v", err)
	}

	// The client's own backoff is an hour, so only the pushback can bring it back in time.
	s.advance(time.Second)
	retried := make(chan struct{})
	go func() {
		defer close(retried)
		callEnds(t, s.grpcClient(grpc.WithDefaultServiceConfig(retrying)), codes.OK, "", "")
	}()
	await.Until(t, time.Minute, "a refusal", func() bool { return s.metric(decisions("é 100%", "refused")) >= 3 })
	s.advance(time.Second)
	<-retried
}

func TestGRPCClientsFailAtOnceWhereARetryWouldNotHelp(t *testing.T) {
	t.Parallel()
	s := startGRPC(t, "", zoneWith("key static\nevents 1\nwindow 1h\nhide_headers"), stillClock)
	client := s.grpcClient(grpc.WithDefaultServiceConfig(retrying))
	callEnds(t, client, codes.OK, "", "")
	callEnds(t, client, codes.ResourceExhausted, "rate limit exceeded; try again in 1h0m0s", "-1")

	denying := startGRPC(t, "rate_limit {\nstore redis://127.0.0.1:1 {\non_failure deny\n}\n}", "rate_limit z 1 1h")
	callEnds(t, denying.grpcClient(), codes.Unavailable, "the rate limit cannot be checked now (zone z); try again in 1s", "1000")
}

func TestOnlyACallIsAnsweredAsGRPC(t *testing.T) {
	t.Parallel()
	s := start(t, config("", "rate_limit /z z 1 1m\n"+limited("keyed", "key {body.email}", "events 1", "window 1m")), stillClock)
	s.expect(get("/z"), 200)
	for sent, answered := range map[string]string{
		"application/grpc+proto": "application/grpc", "Application/GRPC-Web+proto; x=1": "application/grpc-web", "application/grpc-web-text": "application/grpc-web-text",
	} {
		s.send(get("POST /z", "Content-Type: "+sent)).is(200).has("Content-Type: "+answered, "Grpc-Status: 8", "Grpc-Retry-Pushback-Ms: 60000", "Retry-After: 60", "RateLimit-Remaining: 0")
		s.send(get("/z", "Content-Type: "+sent)).is(429).has("Grpc-Status:") // as forward_auth asks
	}
	s.send(get("POST /z", "Content-Type: application/grpcx")).is(429)
	s.send(call{"POST /keyed", []string{"Content-Type: application/grpc", "Content-Encoding: gzip"}, "x"}).is(200).has("Grpc-Status: 3", "Grpc-Retry-Pushback-Ms: -1")
}

func TestARefusedCallCountsAsA429(t *testing.T) {
	t.Parallel()
	counting := func(name, status string) string {
		return "rate_limit {\nzone " + name + " {\nkey {client_ip}\nevents 9\nwindow 1h\ncount_status " + status + "\n}\n}\n"
	}
	caddyfile := config("", counting("served", "2xx")+counting("pushy", "429")+"rate_limit z 1 1h")
	s := start(t, caddyfile)
	s.expect(get("POST /", "Content-Type: application/grpc"), 200, 200, 200, 200)
	if served, pushy := s.inspect("served", "127.0.0.1").Used, s.inspect("pushy", "127.0.0.1").Used; served != 1 || pushy != 3 {
		t.Errorf("%d counted as served and %d as refused, want 1 and 3", served, pushy)
	}
	if output := offline(t, nil, "explain", shop("rate_limit z 1 1h"), nil, "-X", "POST", "-H", "Content-Type: application/grpc", "--times", "2", "/"); !strings.Contains(output, "gRPC status 8") {
		t.Errorf("explain says:\n%s", output)
	}
}

func TestClientsAreToldNotToRetryALongWait(t *testing.T) {
	t.Parallel()
	s := start(t, config("", "rate_limit /minute minute 1 1m\nrate_limit /longer longer 1 60001ms\nvars role small\n"+
		"rate_limit /jittered {\njitter 1\nzone jittered {\nkey static\nevents 1\nwindow 1m\n}\n}\n"+
		limited("costly", "key static", "events 9", "window 1s", "cost 5", "role {vars.role} {", "small 1", "}")+
		limited("keyed", "key {body.email}", "events 1", "window 1h")+"handle_errors {\nrespond sorry\n}"), stillClock)
	s.send(get("/minute")).is(200).has("X-Should-Retry:")
	s.send(get("/minute")).is(429).has("X-Should-Retry:")
	s.expect(get("/jittered"), 200)
	s.send(get("/jittered")).is(429).has("X-Should-Retry:")
	s.send(get("/longer")).is(200)
	s.send(get("/longer")).is(429).has("X-Should-Retry: false", "Retry-After: 61")
	s.send(get("/costly")).is(429).has("X-Should-Retry: false", "Retry-After:")
	s.send(postJSON("/keyed", "{")).is(400).has("X-Should-Retry:")
}

func TestJSONNamesTheZoneUnlessItIsHidden(t *testing.T) {
	t.Parallel()
	for options, want := range map[[2]string]string{
		{"", ""}:                `{"error":"rate_limited","retryAfter":60,"zone":"z"}`,
		{"", "hide_headers"}:    `{"error":"rate_limited","retryAfter":60}`,
		{"llm", ""}:             `{"type":"error","error":{"type":"rate_limit_error","code":"rate_limited","message":"rate limit exceeded (zone z); try again in 1m0s","zone":"z"}}`,
		{"llm", "hide_headers"}: `{"type":"error","error":{"type":"rate_limit_error","code":"rate_limited","message":"rate limit exceeded; try again in 1m0s"}}`,
	} {
		s := start(t, config("", "rate_limit {\njson_body "+options[0]+"\nzone z {\nkey static\nevents 1\nwindow 1m\n"+options[1]+"\n}\n}"), stillClock)
		s.expect(get("/"), 200)
		if got := s.send(get("/")).is(429).body; got != want {
			t.Errorf("%q: %s", options, got)
		}
	}
}

const quotaHeaders = "Ratelimit-Limit Ratelimit-Remaining Ratelimit-Reset Ratelimit-Policy "

// exposes wants these names, each once, in any order and on any number of lines.
func (r reply) exposes(names string) {
	r.t.Helper()
	got := strings.Fields(strings.ReplaceAll(strings.Join(r.header.Values("Access-Control-Expose-Headers"), " "), ",", " "))
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(strings.FieldsSeq(names))) {
		r.t.Errorf("it exposes %q, want %q", got, names)
	}
}

func TestAnAllowedOriginSeesTheQuota(t *testing.T) {
	t.Parallel()
	const quota, origin = quotaHeaders, "Origin: https://app.example"
	const refusal, limit = quota + "Retry-After X-Should-Retry ", "rate_limit z 1 1h\n"
	const cors = "header {\nAccess-Control-Allow-Origin *\nAccess-Control-Expose-Headers ETag\n%s\n}\n"
	app := startBackend(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/cors" {
			w.Header().Set("Access-Control-Allow-Origin", "*")
			w.Header().Set("Access-Control-Expose-Headers", "X-Id,ratelimit-reset")
			w.Header().Set("Retry-After", "5")
		}
	})
	for name, tt := range map[string]struct{ directives, path, passed, refused string }{
		"no origin is allowed":  {limit, "/", "", ""},
		"by a header directive": {strings.Replace(cors, "%s", "", 1) + limit, "/", quota + "ETag", refusal + "ETag"},
		"by a deferred one":     {strings.Replace(cors, "%s", "defer", 1) + limit, "/", quota + "ETag", refusal + "ETag"},
		"by a default":          {"header ?Access-Control-Allow-Origin *\n" + limit, "/", quota, refusal},
		"by an error route":     {limit + "handle_errors {\n" + strings.Replace(cors, "%s", "", 1) + "respond no\n}", "/", "", refusal + "ETag"},
		"deferred, beside an error route for another status": {strings.Replace(cors, "%s", "-Server", 1) + limit + "handle_errors 404 {\nrespond no\n}", "/", quota + "ETag", refusal + "ETag"},
		"not by an error route":                              {limit + "handle_errors {\nrespond no\n}", "/", "", ""},
		"by the backend":                                     {limit, "/cors", "X-Id ratelimit-reset Ratelimit-Limit Ratelimit-Remaining Ratelimit-Policy Retry-After", ""},
		"behind another handler":                             {"header Access-Control-Allow-Origin *\nrate_limit outer 9 1h\n" + limit, "/", quota, refusal},
		"in draft 10":                                        {"header Access-Control-Allow-Origin *\nrate_limit {\nquota_headers draft10\nzone z {\nkey static\nevents 1\nwindow 1m\n}\n}", "/", "Ratelimit Ratelimit-Policy", "Ratelimit Ratelimit-Policy Retry-After"},
		"in a hidden zone":                                   {"header Access-Control-Allow-Origin *\n" + zoneWith("key static\nevents 1\nwindow 1m\nhide_headers"), "/", "", "Retry-After"},
	} {
		t.Run(name, func(t *testing.T) {
			s := start(t, config("", tt.directives+"\nreverse_proxy {$APP}"), app, stillClock)
			s.send(get(tt.path, origin)).is(200).exposes(tt.passed)
			s.send(get(tt.path, origin)).is(429).exposes(tt.refused)
		})
	}
}
