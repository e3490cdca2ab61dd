// Package offline has the commands that try a config before it is live: replay and explain.
package offline

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"slices"
	"time"

	caddycmd "github.com/caddyserver/caddy/v2/cmd"
	"github.com/spf13/cobra"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"golang.org/x/term"

	"github.com/caddysluice/caddy-sluice/internal/offline/accesslog"
	"github.com/caddysluice/caddy-sluice/internal/offline/explain"
	"github.com/caddysluice/caddy-sluice/internal/offline/replay"
	"github.com/caddysluice/caddy-sluice/internal/offline/sandbox"
	"github.com/caddysluice/caddy-sluice/internal/terminal"
)

// gcPercent suits a replay, whose live heap is small, and whose garbage comes fast.
const gcPercent = 250

// Commands returns a function that makes replay and explain. They go under a command that has --adapter and --json.
func Commands(newLimit sandbox.Factory) func() []*cobra.Command {
	return func() []*cobra.Command {
		commands := []*cobra.Command{replayCommand(newLimit), explainCommand(newLimit)}
		for _, cmd := range commands {
			cmd.Flags().String("address", "", "")
			_ = cmd.Flags().MarkHidden("address") // this hides the parent's, which is of no use here
			cmd.Flags().StringP("config", "c", "", "The config to try (default: Caddyfile)")
		}
		return commands
	}
}

func replayCommand(newLimit sandbox.Factory) *cobra.Command {
	var options replay.Options
	cmd := &cobra.Command{
		Use:   "replay --config <file> [--suggest] <log>...",
		Short: "Shows what a config would have done to the requests in access logs",
		Long: `Runs the requests of access logs through a config's routes and limits, and shows
what each zone would have refused. It contacts nothing and writes nothing.

A log may be in Caddy's JSON or console format, or the Common or Combined Log
Format, and compressed with gzip or zstd. Several are merged by time. With no
log, or with -, it reads standard input.`,
	}
	cmd.Flags().BoolVar(&options.Suggest, "suggest", false, "Show the events at which 99%, 99.9% and all of the clients are untouched")
	cmd.Flags().BoolVar(&options.Reveal, "reveal", false, "Show keys whole")
	cmd.Flags().StringVar(&options.Host, "host", "", "Take every request to be for this host")
	cmd.RunE = func(cmd *cobra.Command, paths []string) error {
		sources, size, err := openLogs(paths)
		if err != nil {
			return err
		}
		box, err := openSandbox(cmd, sandbox.Options{NewLimit: newLimit, Logged: true})
		if err != nil {
			return err
		}
		debug.SetGCPercent(gcPercent)
		screen := io.Discard
		if term.IsTerminal(int(os.Stderr.Fd())) {
			screen = os.Stderr
		}
		progress := terminal.NewProgress(screen, size, time.Now())
		options.Progress = func(bytes, requests int64) { progress.Update(time.Now(), bytes, requests) }
		report, err := replay.Run(box, sources, options)
		progress.End()
		if err != nil {
			return err
		}
		return show(cmd, report)
	}
	return cmd
}

// openLogs leaves the files open until the process ends.
func openLogs(paths []string) (sources []accesslog.Source, size int64, err error) {
	if len(paths) == 0 {
		if term.IsTerminal(int(os.Stdin.Fd())) {
			return nil, 0, fmt.Errorf("give an access log, or pipe one in: %s", accesslog.Formats)
		}
		paths = []string{"-"}
	}
	var opened []os.FileInfo
	for _, path := range paths {
		file, name := os.Stdin, "standard input"
		if path != "-" {
			if file, err = os.Open(path); err != nil {
				return nil, 0, err
			}
			name = terminal.Plain(path)
		}
		info, err := file.Stat()
		if err != nil {
			return nil, 0, err
		}
		if i := slices.IndexFunc(opened, func(other os.FileInfo) bool { return os.SameFile(info, other) }); i >= 0 {
			return nil, 0, fmt.Errorf("%s is the same file as %s, and its requests would count twice", name, sources[i].Name)
		}
		sources = append(sources, accesslog.Source{Name: name, ReadSeeker: file})
		opened = append(opened, info)
	}
	return sources, totalSize(opened), nil
}

// totalSize is 0 if some file has no size, as a pipe.
func totalSize(files []os.FileInfo) (size int64) {
	for _, file := range files {
		if !file.Mode().IsRegular() {
			return 0
		}
		size += file.Size()
	}
	return size
}

func explainCommand(newLimit sandbox.Factory) *cobra.Command {
	var options explain.Options
	cmd := &cobra.Command{
		Use:   "explain --config <file> [-X <method>] [-H <header>]... [-d <body>] <url>",
		Short: "Shows what a config would do to a request, and why",
		Long: `Runs a request through a config's routes and limits, and shows which zones apply,
with their key, role, limit and cost, and why the others do not. It contacts
nothing and writes nothing.

Give with -H the headers that forward_auth would set, and with --set the
placeholders that a plugin would.`,
		Args: cobra.ExactArgs(1),
	}
	flags := cmd.Flags()
	flags.StringVarP(&options.Method, "request", "X", "", "The method (default: GET, or POST with a body)")
	flags.StringArrayVarP(&options.Headers, "header", "H", nil, `A header, as "Name: value"`)
	flags.StringArrayVarP(&options.Data, "data", "d", nil, "The body, or @file")
	flags.StringArrayVar(&options.Set, "set", nil, "What a plugin would set, as http.auth.user.id=ann")
	flags.StringVar(&options.IP, "ip", "192.0.2.1", "The address that the request comes from")
	flags.IntVar(&options.Times, "times", 1, "Send it this often, each time after the answer")
	flags.BoolVar(&options.AtOnce, "at-once", false, "Send all without waiting for an answer")
	flags.IntVar(&options.Status, "status", 200, "What a backend answers")
	flags.DurationVar(&options.Duration, "duration", time.Millisecond, "How long a backend takes")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		request, err := options.Parse(args[0])
		if err != nil {
			return err
		}
		box, err := openSandbox(cmd, sandbox.Options{NewLimit: newLimit})
		if err != nil {
			return err
		}
		report, err := explain.Run(box, request, options)
		if err != nil {
			return err
		}
		return show(cmd, report)
	}
	return cmd
}

// openSandbox adds to the options the config that the flags name, and a log for its warnings.
func openSandbox(cmd *cobra.Command, options sandbox.Options) (*sandbox.Sandbox, error) {
	flags := caddycmd.Flags{FlagSet: cmd.Flags()}
	encoder := zapcore.NewConsoleEncoder(zapcore.EncoderConfig{LevelKey: "level", MessageKey: "msg", EncodeLevel: zapcore.CapitalLevelEncoder, ConsoleSeparator: " "})
	options.Config, options.Adapter = flags.String("config"), flags.String("adapter")
	options.Warnings = zap.New(zapcore.NewCore(encoder, os.Stderr, zap.WarnLevel))
	return sandbox.Open(options)
}

func show(cmd *cobra.Command, report fmt.Stringer) error {
	if asJSON, _ := cmd.Flags().GetBool("json"); asJSON {
		encoder := json.NewEncoder(cmd.OutOrStdout())
		encoder.SetEscapeHTML(false)
		return encoder.Encode(report)
	}
	_, err := fmt.Fprint(cmd.OutOrStdout(), report)
	return err
}
