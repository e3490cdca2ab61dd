package caddytest

import "testing"

func TestPrepare(t *testing.T) {
	const all = "\tauto_https off\n\tdefault_bind 127.0.0.1\n\tpersist_config off\n"
	for name, c := range map[string]struct{ in, want string }{
		"no global block": {
			"{$SITE} {\n}\n",
			"{\n" + all + "}\n{$SITE} {\n}\n",
		},
		"comments around the brace": {
			"\n# about {\n{ # global\n\tdebug\n}\n",
			"\n# about {\n{ # global\n" + all + "\tdebug\n}\n",
		},
		"an option after a nested block": {
			"{\n\tlog {\n\t}\n\tauto_https off\n}\n",
			"{\n\tdefault_bind 127.0.0.1\n\tpersist_config off\n\tlog {\n\t}\n\tauto_https off\n}\n",
		},
		"the same word elsewhere": {
			"{\n\t# auto_https off\n}\n:80\ndefault_bind\n",
			"{\n" + all + "\t# auto_https off\n}\n:80\ndefault_bind\n",
		},
	} {
		t.Run(name, func(t *testing.T) {
			got := Prepare(c.in)
			if got != c.want {
				t.Errorf("got:\n%s\nwant:\n%s", got, c.want)
			}
			if again := Prepare(got); again != got {
				t.Errorf("preparing twice gave:\n%s", again)
			}
		})
	}
}
