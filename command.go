package sluice

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"text/tabwriter"
	"time"

	caddycmd "github.com/caddyserver/caddy/v2/cmd"
	"github.com/spf13/cobra"
)

var command = caddycmd.Command{
	Name:  "rate-limit",
	Usage: "status | inspect <zone> <value>... | reset <zone> <value>...",
	Short: "Shows and resets rate limits",
	Long: `
Asks a running Caddy, through its admin API, about its rate limits.

A value is what you know of the client: its IP address, email or user id.
Give one for each placeholder in the zone's key.`,
	CobraFunc: func(cmd *cobra.Command) {
		flags := cmd.PersistentFlags()
		flags.String("address", "", "The admin API's address, if it is not the default")
		flags.StringP("config", "c", "", "A config file to take the admin API's address from")
		flags.StringP("adapter", "a", "", "The config file's adapter")
		flags.Bool("json", false, "Print JSON")

		cmd.Args, cmd.RunE = cobra.NoArgs, func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
		cmd.AddCommand(
			&cobra.Command{
				Use: "status", Short: "Shows the store's health, and each zone's limit and totals", Args: cobra.NoArgs,
				RunE: func(cmd *cobra.Command, _ []string) error { return callAdmin(cmd, http.MethodGet, nil, printStatus) },
			},
			keyCommand("inspect", "Shows what a client has used; spends nothing", printKey),
			keyCommand("reset", "Clears a client's usage and ban, on all nodes", printReset),
		)
	},
}

func keyCommand(name, short string, show func(io.Writer, keyReport)) *cobra.Command {
	cmd := &cobra.Command{Use: name + " <zone> <value>...", Short: short, Args: cobra.MinimumNArgs(1)}
	role := cmd.Flags().String("role", "", "Judge the usage by this role's limit")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		query, err := json.Marshal(keyQuery{Zone: args[0], Values: args[1:], Role: *role})
		if err != nil {
			return err
		}
		return callAdmin(cmd, http.MethodPost, bytes.NewReader(query), show)
	}
	return cmd
}

func callAdmin[T any](cmd *cobra.Command, method string, body io.Reader, show func(io.Writer, T)) error {
	flags := caddycmd.Flags{FlagSet: cmd.Flags()}
	address, err := caddycmd.DetermineAdminAPIAddress(flags.String("address"), nil, flags.String("config"), flags.String("adapter"))
	if err != nil {
		return err
	}
	response, err := caddycmd.AdminAPIRequest(strings.TrimPrefix(address, "http://"), method, adminPath+cmd.Name(), nil, body)
	if err != nil {
		return plainAdminError(err)
	}
	defer response.Body.Close()

	if flags.Bool("json") {
		_, err := io.Copy(cmd.OutOrStdout(), response.Body)
		return err
	}
	var report T
	if err := json.NewDecoder(response.Body).Decode(&report); err != nil {
		return fmt.Errorf("reading the answer: %w", err)
	}
	table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
	show(table, report)
	return table.Flush()
}

// plainAdminError takes the message out of the JSON that Caddy's client quotes.
func plainAdminError(err error) error {
	var answer struct{ Error string }
	if _, quoted, _ := strings.Cut(err.Error(), "{"); json.Unmarshal([]byte("{"+quoted), &answer) == nil && answer.Error != "" {
		return errors.New(answer.Error)
	}
	return fmt.Errorf("%w (is Caddy running? --address names its admin API)", err)
}

// spanText writes 15m rather than 15m0s.
func spanText(seconds float64) string {
	text := time.Duration(seconds * float64(time.Second)).String()
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(text)
}

func printStatus(w io.Writer, report statusReport) {
	if fmt.Fprintf(w, "store: %s", report.Store.Type); report.Store.Sharded {
		fmt.Fprint(w, ", sharded")
	}
	fmt.Fprintln(w)
	for _, server := range report.Store.Servers {
		if server.Up {
			fmt.Fprintf(w, "  %s is up\n", server.Address)
		} else {
			fmt.Fprintf(w, "  %s is DOWN: %s\n", server.Address, server.Error)
		}
		if server.Warning != "" {
			fmt.Fprintf(w, "    WARNING: %s\n", server.Warning)
		}
	}
	fmt.Fprintf(w, "waiting: %d\n\nZONE\tALGORITHM\tLIMIT\tSTORE\tKEYS\tALLOWED\tDELAYED\tREFUSED\n", report.Waiting)
	for _, zone := range report.Zones {
		limit, prefix, note := fmt.Sprintf("%d/%s", zone.Events, spanText(zone.Window)), "", ""
		if zone.Window == 0 {
			limit = fmt.Sprintf("%d at once", zone.Events)
		} else if zone.Burst > 0 {
			limit += fmt.Sprintf(", burst %d", zone.Burst)
		}
		if zone.DryRun {
			prefix, note = "dry_run_", " (dry run)"
		}
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%d\t%d\t%d\t%d%s\n", zone.Name, zone.Algorithm, limit, zone.Store, zone.Keys,
			zone.Totals["allowed"], zone.Totals[prefix+"delayed"], zone.Totals[prefix+"refused"], note)
	}
}

func printKey(w io.Writer, report keyReport) {
	banned, next := "no", "would pass"
	if report.Banned {
		banned = "for " + spanText(float64(report.BanEnds))
	}
	if report.RetryAfter > 0 {
		next = "is refused for " + spanText(float64(report.RetryAfter))
	}
	if report.Hold > 0 {
		next = "would pass after a wait of " + spanText(float64(report.Hold))
	}
	if report.RoleUnknown && !report.Banned {
		next = "depends on the client's role, which is unknown: give --role. The figures above are for a client without one"
	}
	if report.DryRun {
		next = "would pass, since the zone is a dry run; if enforced, it " + next
	}
	fmt.Fprintf(w, "zone\t%s\nkey\t%s\nlimit\t%d\nused\t%d\nremaining\t%d\nreset\tin %s\nbanned\t%s\nnext request\t%s\nstore\t%s\n",
		report.Zone, report.Key, report.Limit, report.Used, report.Remaining, spanText(float64(report.Reset)), banned, next, report.Store)
}

func printReset(w io.Writer, before keyReport) {
	if before.Used == 0 && !before.Banned {
		fmt.Fprintf(w, "nothing was stored for this key: %s in zone %s\n", before.Key, before.Zone)
		return
	}
	what := fmt.Sprintf("it had used %d", before.Used)
	if !before.RoleUnknown {
		what += fmt.Sprintf(" of %d", before.Limit)
	}
	if before.Banned {
		what += " and was banned"
	}
	where := "on all nodes"
	if before.Store == memoryStore {
		where = "on this node"
	}
	fmt.Fprintf(w, "reset %s in zone %s, %s: %s\n", before.Key, before.Zone, where, what)
}
