package policy

import "strings"

func isDigit(c byte) bool     { return '0' <= c && c <= '9' }
func isLetter(c byte) bool    { return 'a' <= c|0x20 && c|0x20 <= 'z' }
func isHexDigit(c byte) bool  { return isDigit(c) || 'a' <= c|0x20 && c|0x20 <= 'f' }
func isSeparator(c byte) bool { return c == '-' || c == '.' || c == '_' || c == '+' }

func hasV(text string) bool { return len(text) > 1 && text[0]|0x20 == 'v' && isDigit(text[1]) }

// skip returns the end of the run of one class of bytes that begins at i.
func skip(text string, i int, class func(byte) bool) int {
	for i < len(text) && class(text[i]) {
		i++
	}
	return i
}

func skipDigits(text string, i int) int  { return skip(text, i, isDigit) }
func skipLetters(text string, i int) int { return skip(text, i, isLetter) }

// partEnd returns the index of the next separator.
func partEnd(text string, i int) int {
	return skip(text, i, func(c byte) bool { return !isSeparator(c) })
}

func isHex(text string) bool    { return skip(text, 0, isHexDigit) == len(text) }
func isNumber(text string) bool { return text != "" && skipDigits(text, 0) == len(text) }

// isHash reports whether a part could be a commit hash. One in 27 short hashes has no letter.
func isHash(part string) bool { return len(part) >= 7 && len(part) <= 40 && isHex(part) }

// hashIn returns the commit hash that a part holds, alone or as in g1a2b3c4.
func hashIn(part string) string {
	if len(part) < 7 {
		return ""
	}
	for _, prefix := range []string{"", "g", "git", "sha"} {
		if rest, found := strings.CutPrefix(part, prefix); found && isHash(rest) {
			return rest
		}
	}
	return ""
}

// mayHoldHash is a quick test that spares most tags the filter and the pattern.
func mayHoldHash(tag string) bool {
	for i := 0; i < len(tag); i++ {
		end := skip(tag, i, isHexDigit)
		if end-i >= 7 && !isNumber(tag[i:end]) {
			return true
		}
		i = end
	}
	return false
}

// isSignature recognises the tags under which cosign and the OCI referrers
// fallback keep signatures, attestations and SBOMs.
func isSignature(tag string) bool {
	if digest, found := strings.CutPrefix(tag, "sha256-"); found && skip(digest, 0, isHexDigit) == 64 {
		return true
	}
	return strings.HasSuffix(tag, ".sig") || strings.HasSuffix(tag, ".att") || strings.HasSuffix(tag, ".sbom")
}

// stem is the text before a tag's first digit.
func stem(tag string) string {
	return tag[:skip(tag, 0, func(c byte) bool { return !isDigit(c) })]
}
