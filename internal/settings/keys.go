package settings

import (
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Prefix begins every label and annotation that Skeg reads.
const Prefix = "keel.sh/"

type trait uint16

const (
	// guards marks a key that holds updates back, so that losing it to a typo would let one through.
	guards trait = 1 << iota
	perContainer
	labelWins
	// keelSkipsLabel marks a key that Keel takes from annotations only.
	keelSkipsLabel
	// keelFoldsCase marks a key that Keel too reads in any letter case.
	keelFoldsCase
	workloadOnly
	releaseOnly
	imageOnly
	// added marks a key that Keel does not have.
	added
)

type key struct {
	name   string
	traits trait
	// guesses are other names that people try, in lower case without punctuation.
	guesses string
}

func (k key) is(t trait) bool { return k.traits&t != 0 }

func keys() []key {
	const rule, gate = guards | perContainer, guards | added
	return []key{
		{"policy", rule, "updatepolicy"},
		{"matchTag", rule, ""},
		{"matchPreRelease", rule, ""},
		{"filter", rule | added, "filtertags tagfilter allowtags"},
		{"extract", rule | added, ""},
		{"order", rule | added, "orderby"},
		{"ignoreTags", rule | added, "ignoredtags excludetags skiptags"},
		{"pinDigest", rule | added, "digestpin pin"},
		{"trigger", 0, ""},
		{"pollSchedule", keelSkipsLabel, "schedule pollinterval"},
		{"imagePullSecret", labelWins | keelFoldsCase, ""},
		{"monitorContainers", guards | keelFoldsCase | workloadOnly, ""},
		{"initContainers", keelSkipsLabel | workloadOnly, ""},
		{"imageVolumes", labelWins | keelFoldsCase | workloadOnly, ""},
		{"approvals", guards | labelWins, "approve votes votesrequired requiredapprovals approvalsrequired requireapproval requireapprovals minapprovals"},
		{"approvalDeadline", guards | labelWins, ""},
		{"approvers", gate, "allowedapprovers"},
		{"mode", gate, "dryrun notifyonly"},
		{"paused", gate, "pauseduntil pauseuntil suspend suspended freeze"},
		{"window", gate, "updatewindow maintenancewindow deploywindow"},
		{"minAge", gate, "minimumage minreleaseage minimumreleaseage cooldown"},
		{"after", gate, "promoteafter promotefrom"},
		{"soak", gate, "soaktime soakperiod"},
		{"verifyKey", gate, "verify cosignkey verificationkey verifysignature"},
		{"rollback", gate, "autorollback"},
		{"rolloutTimeout", gate, "rollbacktimeout"},
		{"writeBack", gate, "writebackmethod"},
		{"gitRepository", gate, "gitrepo giturl"},
		{"gitBranch", gate, ""},
		{"gitPath", gate, ""},
		{"notify", keelSkipsLabel, ""},
		{"releaseNotes", keelSkipsLabel, ""},
		{"notificationChannels", releaseOnly, ""},
		{"images", releaseOnly, ""},
		{"repository", imageOnly, "repo"},
		{"tag", imageOnly, ""},
		{"digest", imageOnly, ""},
		{"registry", imageOnly, ""},
	}
}

func findKey(among []key, name string) (key, bool) {
	i := slices.IndexFunc(among, func(k key) bool { return strings.EqualFold(k.name, name) })
	if i < 0 {
		return key{}, false
	}
	return among[i], true
}

// intendedKey finds the key that an unknown name was probably meant to be.
func intendedKey(among []key, name, value string) (key, bool) {
	word := strings.NewReplacer("-", "", "_", "", " ", "", ".", "").Replace(strings.ToLower(name))
	var names []string
	for _, k := range among {
		if slices.Contains(strings.Fields(k.guesses), word) {
			return k, true
		}
		// Too many words are one letter from "mode" to go by the name alone.
		if k.name != "mode" || strings.EqualFold(value, "notify") {
			names = append(names, k.name)
		}
	}
	nearest, _ := Nearest(word, names)
	return findKey(among, nearest)
}

// Nearest returns the likely intended spelling of a word: one slip away, or
// two in a long word that begins alike.
func Nearest(word string, among []string) (string, bool) {
	word = strings.ToLower(strings.TrimSpace(word))
	nearest, least := "", 3
	for _, candidate := range among {
		other := strings.ToLower(candidate)
		if word == "" || other == "" || max(len(word)-len(other), len(other)-len(word)) > 2 {
			continue
		}
		slips := levenshtein.ComputeDistance(word, other)
		if slips == 2 && swapped(word, other) {
			slips = 1
		}
		if slips < least && (slips < 2 || len(other) > 6 && word[0] == other[0]) {
			nearest, least = candidate, slips
		}
	}
	return nearest, nearest != ""
}

// swapped reports whether two words differ by one pair of neighbouring letters.
func swapped(a, b string) bool {
	for i := 0; len(a) == len(b) && i+1 < len(a); i++ {
		if a[i] != b[i] {
			return a[i] == b[i+1] && a[i+1] == b[i] && a[i+2:] == b[i+2:]
		}
	}
	return false
}
