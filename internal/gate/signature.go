package gate

import (
	"context"
	"crypto"
	"errors"
	"fmt"
	"time"

	"github.com/skeg-sh/skeg/internal/target"
	"github.com/skeg-sh/skeg/provider"
	"github.com/skeg-sh/skeg/registry"
	"github.com/skeg-sh/skeg/registry/cosign"
)

// KeySource reads the Secret or ConfigMap that verifyKey names.
// One that is missing is a *provider.BlockedError.
type KeySource interface {
	PublicKeys(ctx context.Context, namespace, name string) ([]byte, error)
}

// Verifier checks an image's cosign signatures.
type Verifier interface {
	Verify(ctx context.Context, q registry.Query, digest string, keys []crypto.PublicKey) error
}

// Signature passes over an image that none of the target's keys has signed.
type Signature struct {
	Keys     KeySource
	Verifier Verifier
}

// Name implements ImageGate.
func (Signature) Name() string { return "verifyKey" }

// Ready implements Preparer: an unreadable key blocks before there is anything to verify.
func (g Signature) Ready(ctx context.Context, t *target.Target) error {
	if t.Settings.VerifyKey == "" {
		return nil
	}
	_, err := g.keys(ctx, t)
	return err
}

// Admit implements ImageGate.
func (g Signature) Admit(ctx context.Context, c Candidate, now time.Time) (Answer, error) {
	name := c.Target().Settings.VerifyKey
	if name == "" {
		return Answer{}, nil
	}
	keys, err := g.keys(ctx, c.Target())
	if err != nil {
		return Answer{}, err
	}
	seen, err := c.FirstSeen(ctx)
	if err != nil {
		return Answer{}, err
	}
	digest, err := c.Digest(ctx)
	if err != nil {
		return Answer{}, err
	}
	// Signatures mostly follow a push within moments, so look often at first.
	interval := min(max(now.Sub(seen)/5, 2*time.Second), time.Hour)
	q := c.Query()
	if q.Since.IsZero() {
		// No fresh look is asked for at tags far down the ranking, and there may be hundreds.
		interval = time.Hour
	}
	if fresh := now.Add(-interval / 2); fresh.After(q.Since) {
		q.Since = fresh
	}
	err = g.Verifier.Verify(ctx, q, digest, keys)
	if errors.Is(err, cosign.ErrUnsigned) {
		reason := fmt.Sprintf("%s has no valid signature by a key in %s (%v)", c.Tag(), name, err)
		return Answer{Outcome: Skip, State: target.Waiting, Reason: reason, Again: now.Add(interval)}, nil
	}
	return Answer{Reason: fmt.Sprintf("%s is signed by a key in %s", c.Tag(), name)}, err
}

func (g Signature) keys(ctx context.Context, t *target.Target) ([]crypto.PublicKey, error) {
	pem, err := g.Keys.PublicKeys(ctx, t.ID.Namespace(), t.Settings.VerifyKey)
	if err != nil {
		return nil, err
	}
	keys, err := cosign.ParseKeys(pem)
	if err != nil {
		return nil, provider.Blockedf("verifyKey %q cannot be read (%v): store the public key, as with kubectl create configmap NAME --from-file=cosign.pub",
			t.Settings.VerifyKey, err)
	}
	return keys, nil
}
