package auth

import (
	"errors"
	"fmt"
	"net/http"
	"testing"
	"time"
)

// The reviews themselves are tested against a real API server, in internal/e2e.

func TestAnswersAreKeptBrieflyAndErrorsNotAtAll(t *testing.T) {
	m, now, asked := newMemo[int](2), time.Now(), 0
	get := func(question string, at time.Time, err error) int {
		n, _ := m.get(question, at, func(renewal bool) (int, error) {
			if asked++; renewal {
				return -asked, err
			}
			return asked, err
		})
		return n
	}
	got := []int{
		get("a", now, errors.New("down")), get("a", now, nil), get("a", now.Add(reviewLifetime-1), nil),
		get("b", now, nil), get("a", now.Add(reviewLifetime), errors.New("revoked")), get("a", now, nil),
	}
	if fmt.Sprint(got) != "[1 2 2 3 -4 5]" {
		t.Errorf("the answers came from the questions %v, where renewals are negative", got)
	}
}

func TestOnlyBadTokensUseUpReviews(t *testing.T) {
	throttle, now, from := newThrottle(), time.Now(), client{peer: "10.0.0.1"}
	for i := range 3 * tokensPerClient.burst {
		accepted, err := throttle.review(from, now)
		check(t, err)
		if i < 2*tokensPerClient.burst {
			accepted()
		}
	}
	if _, err := throttle.review(from, now); status(err) != http.StatusTooManyRequests {
		t.Errorf("after %d bad tokens: %v", tokensPerClient.burst, err)
	}
}
