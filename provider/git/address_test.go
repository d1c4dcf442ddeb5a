package git

import "testing"

func TestPatternsDecideWhereSkegConnects(t *testing.T) {
	for _, c := range []struct{ pattern, given, want string }{
		{"https://git.example/acme/deploy.git", " HTTPS://user:pw@Git.Example:443/ACME/deploy/ ", "https://git.example/acme/deploy.git"},
		{"git@git.example:acme/*", "https://git.example/acme/Web.git", "ssh://git@git.example/acme/Web.git"},
		{"https://git.example/acme/**", "ssh://root@git.example:2222/acme/a/b", "https://git.example/acme/a/b"},
		{"https://git.example/acme/*", "http://git.example/acme/a", "https://git.example/acme/a"},
		{"https://git.example/org/My%20Shop/_git/*", "https://git.example/org/My%20Shop/_git/a", "https://git.example/org/My%20Shop/_git/a"},
		{"https://git.example/acme/*", "https://git.example/acme/a/b", ""},
		{"https://git.example/acme/**", "https://git.example/acme", ""},
		{"https://git.example/acme/*", "https://git.example:8443/acme/a", ""},
		{"https://git.example/acme/*", "https://git.example.evil.example/acme/a", ""},
		{"https://git.example/acme/*", "https://git.example@evil.example/acme/a", ""},
		{"https://git.example/acme/*", "https://git.example/acme/a%2f..%2f..%2fb", ""},
		{"https://git.example/acme/*", `https://git.example/acme/a\..\..\b`, ""},
		{"https://git.example/acme/**", "https://git.example/acme/../b", ""},
		{"https://git.example/acme/**", "https://git.example/acme/...git", ""},
		{"git@git.example:*", "git@git.example:--upload-pack=x", ""},
		{"git@git.example:*", "git@git.example:a';id'", ""},
	} {
		pattern, err := parseAddress(c.pattern, true)
		if err != nil {
			t.Fatal(err)
		}
		got := ""
		if given, err := parseAddress(c.given, false); err == nil {
			if at, ok := pattern.reach(given); ok {
				got = at.endpoint().String()
			}
		}
		if got != c.want {
			t.Errorf("%s under %s: got %q, want %q", c.given, c.pattern, got, c.want)
		}
	}
}
