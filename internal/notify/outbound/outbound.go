// Package outbound holds what the senders of messages share: Slack's client, and keeping secrets out of errors.
package outbound

import (
	"net/url"
	"regexp"
	"strings"
	"unicode"
)

// secretLength is the least at which a part of a URL might be a token.
const secretLength = 6

var anyURL = regexp.MustCompile(`[A-Za-z][A-Za-z0-9+.-]*://[^\s"]*`)

// Redact is an error's text without any URL, and without any part of the secrets.
// Parts matter because libraries take a URL apart and quote the token alone.
func Redact(err error, secrets ...string) string {
	text := anyURL.ReplaceAllString(err.Error(), "[URL]")
	for _, secret := range secrets {
		plain, _ := url.PathUnescape(secret)
		hidden := []string{secret}
		if u, err := url.Parse(secret); err == nil {
			password, _ := u.User.Password()
			hidden = append(hidden, password)
		}
		_, rest, _ := strings.Cut(secret+" "+plain, "://")
		for _, part := range strings.FieldsFunc(rest, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }) {
			if len(part) >= secretLength {
				hidden = append(hidden, part)
			}
		}
		for _, part := range hidden {
			if part != "" {
				text = strings.ReplaceAll(text, part, "***")
			}
		}
	}
	return Clip(text, 500)
}

// Clip shortens a text to at most limit bytes.
func Clip(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit-len("…")], "") + "…"
}
