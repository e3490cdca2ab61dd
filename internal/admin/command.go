package admin

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"text/tabwriter"

	caddycmd "github.com/caddyserver/caddy/v2/cmd"
	"github.com/spf13/cobra"
)

// Command is "caddy rate-limit", with some more commands that need no running Caddy.
func Command(more func() []*cobra.Command) caddycmd.Command {
	return caddycmd.Command{
		Name:  "rate-limit",
		Usage: "<command> [<zone> <value>...]",
		Short: "Tries or shows rate limits, and bans, overrides or resets a client",
		Long: `
Asks a running Caddy, through its admin API, about its rate limits. Only
replay and explain need none: they try a config before it is live.

A value is what you know of the client: its IP address, email or user id.
Give one for each placeholder in the zone's key.`,
		CobraFunc: func(cmd *cobra.Command) {
			cmd.Args = cobra.NoArgs
			cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
			addCommands(cmd)
			cmd.AddCommand(more()...)
		},
	}
}

func addCommands(cmd *cobra.Command) {
	flags := cmd.PersistentFlags()
	flags.String("address", "", "The admin API's address, if it is not the default")
	flags.StringP("config", "c", "", "A config file to take the admin API's address from")
	flags.StringP("adapter", "a", "", "The config file's adapter")
	flags.Bool("json", false, "Print JSON")

	cmd.AddCommand(
		&cobra.Command{
			Use: "status", Short: "Shows the store's health, and each zone's limit and totals", Args: cobra.NoArgs,
			RunE: func(cmd *cobra.Command, _ []string) error {
				return callAdmin(cmd, http.MethodGet, "", nil, printStatus)
			},
		},
		keyCommand("inspect", "Shows what a client has used; spends nothing", printKey),
		keyCommand("reset", "Clears a client's usage and ban, on all nodes", printReset),
		topCommand(), banCommand(), overrideCommand(), loadCommand(), listCommand(), liftCommand(),
	)
}

func keyCommand(name, short string, show func(io.Writer, keyReport)) *cobra.Command {
	cmd := &cobra.Command{Use: name + " <zone> <value>...", Short: short, Args: cobra.MinimumNArgs(1)}
	role := cmd.Flags().String("role", "", "Judge the usage by this role's limit")
	events := amountFlag(cmd, "events", "Judge the usage by this limit, as if authentication had given it")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return postAdmin(cmd, keyQuery{Zone: args[0], Values: args[1:], Role: *role, Events: events()}, show)
	}
	return cmd
}

func postAdmin[Q, T any](cmd *cobra.Command, query Q, show func(io.Writer, T)) error {
	body, err := json.Marshal(query)
	if err != nil {
		return err
	}
	return callAdmin(cmd, http.MethodPost, "", bytes.NewReader(body), show)
}

func callAdmin[T any](cmd *cobra.Command, method, parameters string, body io.Reader, show func(io.Writer, T)) error {
	flags := caddycmd.Flags{FlagSet: cmd.Flags()}
	address, err := caddycmd.DetermineAdminAPIAddress(flags.String("address"), nil, flags.String("config"), flags.String("adapter"))
	if err != nil {
		return err
	}
	response, err := caddycmd.AdminAPIRequest(strings.TrimPrefix(address, "http://"), method, pathPrefix+cmd.Name()+parameters, nil, body)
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
	// A table writes each cell by itself, and its padding too.
	out := bufio.NewWriter(cmd.OutOrStdout())
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	show(table, report)
	return cmp.Or(table.Flush(), out.Flush())
}

// plainAdminError takes the message out of the JSON that Caddy's client quotes. That
// client returns neither the response nor a typed error.
func plainAdminError(err error) error {
	var answer struct{ Error string }
	_, quoted, _ := strings.Cut(err.Error(), "{")
	if json.Unmarshal([]byte("{"+quoted), &answer) == nil && answer.Error != "" {
		return errors.New(answer.Error)
	}
	return fmt.Errorf("%w (is Caddy running? --address names its admin API)", err)
}
