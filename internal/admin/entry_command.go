package admin

import (
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/caddysluice/caddy-sluice/internal/config"
)

func topCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "top [<zone>]", Short: "Shows who has lately spent most, and been refused most, on this node", Args: cobra.MaximumNArgs(1)}
	rows := cmd.Flags().IntP("rows", "n", defaultRows, "The clients to show in each ranking")
	reveal := revealFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		query := url.Values{"zone": args, "n": {strconv.Itoa(*rows)}, "reveal": {strconv.FormatBool(*reveal)}}
		return callAdmin(cmd, http.MethodGet, "?"+query.Encode(), nil, printTop)
	}
	return cmd
}

func revealFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().Bool("reveal", false, "Show whole the values that may be secrets")
}

func listCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "Shows the bans and overrides in force, and the automatic bans that this node knows", Args: cobra.NoArgs}
	reveal := revealFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return callAdmin(cmd, http.MethodGet, "?reveal="+strconv.FormatBool(*reveal), nil, printList)
	}
	return cmd
}

func liftCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "lift <id>", Short: "Ends a ban or an override, on all nodes", Args: oneArgument("the id that list shows")}
	reason := cmd.Flags().String("reason", "", "Why, for the log")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return postAdmin(cmd, liftRequest{args[0], *reason}, printLifted)
	}
	return cmd
}

func oneArgument(what string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		if len(args) != 1 {
			return errors.New("give one argument: " + what)
		}
		return nil
	}
}

// entryCommand sends r once its flags, its arguments and finish have filled it in.
func entryCommand(use, short string, r *entryRequest, finish func(*cobra.Command) error) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short}
	cmd.Flags().StringVar(&r.For, "for", "", "How long it lasts, such as 1h or 7d")
	cmd.Flags().StringVar(&r.Reason, "reason", "", "Why, for list and the log")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 {
			r.Zone, r.Values = args[0], args[1:]
		}
		if err := finish(cmd); err != nil {
			return err
		}
		return postAdmin(cmd, r, printMade)
	}
	return cmd
}

func banCommand() *cobra.Command {
	r := new(entryRequest)
	var ranges []string
	cmd := entryCommand("ban (<zone> <value>... | --ip <address or range>) --for <duration>", "Keeps a client out, on all nodes", r,
		func(*cobra.Command) error {
			if len(ranges) > 1 {
				return errors.New("--ip takes one range: run ban once for each, or put them in a file for load")
			}
			r.IP = strings.Join(ranges, "")
			return nil
		})
	cmd.Flags().StringArrayVar(&ranges, "ip", nil, "An address or a range to keep out of every rate_limit, in place of a zone's key")
	return cmd
}

func overrideCommand() *cobra.Command {
	r := new(entryRequest)
	var events, add func() *config.Amount
	cmd := entryCommand("override <zone> <value>... (--events <n> | --times <x> | --add <n> | --unlimited)", "Gives a client another limit, on all nodes", r,
		func(cmd *cobra.Command) (err error) {
			r.Events, r.Add = events(), add()
			r.Times, err = factorFlag(cmd, "times")
			return err
		})
	events = amountFlag(cmd, "events", "This limit, in place of the client's own; with a meter, also 20s, 10GB or 49.99")
	cmd.Flags().String("times", "", "The client's limit multiplied by this, such as 5 or 0.5")
	add = amountFlag(cmd, "add", "This many more; in a calendar window, until that ends")
	cmd.Flags().BoolVar(&r.Unlimited, "unlimited", false, "No limit in this zone")
	return cmd
}

// amountFlag leaves the text to the node, which knows the zone's unit. Its value is nil if it is not given.
func amountFlag(cmd *cobra.Command, name, usage string) (value func() *config.Amount) {
	text := cmd.Flags().String(name, "", usage)
	return func() *config.Amount {
		if !cmd.Flags().Changed(name) {
			return nil
		}
		return new(config.Amount(*text))
	}
}

// factorFlag returns nil for a flag that is not given.
func factorFlag(cmd *cobra.Command, name string) (*float64, error) {
	flag := cmd.Flags().Lookup(name)
	if !flag.Changed {
		return nil, nil
	}
	x, err := strconv.ParseFloat(strings.TrimSpace(flag.Value.String()), 64)
	if err != nil || math.IsNaN(x) || math.IsInf(x, 0) {
		return nil, fmt.Errorf("--%s: %q is no number that it takes: write plain digits", name, flag.Value)
	}
	return &x, nil
}

func loadCommand() *cobra.Command {
	return &cobra.Command{
		Use: "load <file>", Short: "Makes all bans and overrides of a JSON array; - is standard input", Args: oneArgument("a JSON file, or -"),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			list := io.NopCloser(cmd.InOrStdin())
			if args[0] != "-" {
				if list, err = os.Open(args[0]); err != nil {
					return err
				}
			}
			defer list.Close()
			return callAdmin(cmd, http.MethodPost, "", list, printLoaded)
		},
	}
}
